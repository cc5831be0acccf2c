/* The fixed-width quantizer: chooses the form of the parameters, and measures the error. */
#include "core/float_mode.h"
#include "core/memory.h"
#include "ops/quantizer.h"

#include <inttypes.h>
#include <math.h>

enum {
    DEFAULT_BITS = 4,
    DEFAULT_GROUP_SIZE = 32,
    /* With fewer groups, float parameters take less room than 8-bit ones with their table. */
    LEAST_GRID_GROUPS = 171,
    OFFSET_SAMPLES = 1001
};

qp_status qp_next_run(qp_feed *feed, qp_quantize_job *job, qp_error *error) {
    job->dtype = feed->dtype;
    job->first_group += job->group_count;
    int64_t fitting = qp_min(qp_max(qp_feed_slab(feed) / job->groups.size, 1), QP_RUN_GROUPS);
    job->group_count = qp_min(fitting, qp_group_count(&job->groups) - job->first_group);
    job->feed = job->groups.size > qp_feed_slab(feed) ? feed : NULL;
    if (!job->group_count || job->feed)
        return QP_OK;
    int64_t first = qp_group_start(&job->groups, job->first_group);
    int64_t end = qp_group_start(&job->groups, job->first_group + job->group_count);
    return feed->read(feed, first, end - first, &job->values, error);
}

static qp_status survey_groups(qp_feed *feed, qp_quantize_job job, qp_survey *survey,
                               qp_error *error) {
    *survey = (qp_survey){0};
    do {
        QP_TRY(qp_next_run(feed, &job, error));
        qp_cpu_backend()->survey(&job, survey);
    } while (job.group_count && !survey->not_finite);
    return QP_OK;
}

static int compare_doubles(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* The median of a sample. */
static qp_status typical_value(qp_feed *feed, double *out, qp_error *error) {
    int64_t count = qp_min(feed->shape.size, QP_SAMPLED_ELEMENTS);
    const void *values;
    QP_TRY(feed->read(feed, 0, count, &values, error));
    double sample[OFFSET_SAMPLES];
    for (int64_t i = 0; i < OFFSET_SAMPLES; i++)
        sample[i] =
            qp_float_value(feed->dtype, (const char *)values + i * count / OFFSET_SAMPLES *
                                                                   qp_dtype_size(feed->dtype));
    qsort(sample, OFFSET_SAMPLES, sizeof sample[0], compare_doubles);
    *out = sample[OFFSET_SAMPLES / 2];
    return QP_OK;
}

/* Whether the offset is several times all of some group's values, which would drown in it. */
static bool dwarfs_a_group(const qp_quantize_job *job, const qp_survey *survey) {
    int octave = 0;
    while (octave < QP_OCTAVES && !survey->scales[octave])
        octave++;
    return fabs(job->offset) > ldexp(8, octave + QP_LOWEST_OCTAVE + job->type.bits);
}

/* Gives the job a grid, unless its groups need floats. A grid's ranges all reach zero, so a tensor
 * that lies far from zero also gets an offset. */
static qp_status plan_grid(qp_feed *feed, qp_quantize_job *job, qp_scale_grid *grid,
                           qp_error *error) {
    int64_t group_count = qp_group_count(&job->groups);
    if (job->groups.size > QP_SHORT_GROUP || group_count < LEAST_GRID_GROUPS)
        return QP_OK;
    qp_survey survey, centred;
    QP_TRY(survey_groups(feed, *job, &survey, error));
    if (survey.not_finite)
        return QP_OK;
    if (!job->type.is_signed && !survey.has_zero && survey.far_groups > group_count / 2) {
        QP_TRY(typical_value(feed, &job->offset, error));
        QP_TRY(survey_groups(feed, *job, &centred, error));
        if (!centred.not_finite && centred.far_groups <= group_count / 16 &&
            !dwarfs_a_group(job, &survey) && qp_build_scale_grid(&centred, grid)) {
            job->grid = grid;
            return QP_OK;
        }
        job->offset = 0;
    }
    job->grid = qp_build_scale_grid(&survey, grid) ? grid : NULL;
    return QP_OK;
}

static qp_status allocate_parameter(const qp_quantize_job *job, qp_role role, qp_error *error) {
    const qp_backend *backend = qp_backend_of(job->out);
    qp_parameter *parameter = &job->out->params[role];
    qp_shape shape = qp_shape_of_matrix(job->groups.shape[0], job->groups.shape[1]);
    if (!job->grid)
        return qp_floats_allocate(&parameter->array, backend,
                                  job->dtype == QP_FLOAT64 ? QP_FLOAT64 : QP_FLOAT32, shape.size,
                                  error);
    qp_code_type type = {QP_MAX_LEVEL_BITS, false};
    QP_TRY(qp_tensor_allocate(backend, &shape, type, QP_FLOAT32, &parameter->nested, error));
    if (role == QP_BIAS) {
        parameter->nested->params[QP_SCALE].scalar = -qp_bias_unit(job->type.bits);
        return QP_OK;
    }
    int64_t count = QP_MAX_LEVELS;
    qp_array levels = {.data = job->grid->levels, .dtype = QP_FLOAT32, .ndim = 1, .shape = &count};
    return qp_set_levels(parameter->nested, &levels, error);
}

static qp_status allocate_result(qp_feed *feed, qp_quantize_job *job, qp_tensor **out,
                                 qp_error *error) {
    QP_TRY(qp_tensor_allocate(qp_cpu_backend(), &feed->shape, job->type, feed->dtype, out, error));
    qp_tensor *tensor = job->out = *out;
    tensor->groups = job->groups;
    tensor->params[QP_OFFSET].scalar = job->offset;
    QP_TRY(allocate_parameter(job, QP_SCALE, error));
    if (!job->type.is_signed)
        return allocate_parameter(job, QP_BIAS, error);
    /* The codes of one signed bit are -1 and 0. */
    tensor->params[QP_BIAS].scalar = job->type.bits == 1 ? 0.5 : 0;
    return QP_OK;
}

/* One group is Caffe2's case: a scale and a bias that are plain numbers. */
static void make_parameters_scalar(qp_tensor *tensor) {
    for (qp_role role = 0; role < QP_ROLE_END; role++) {
        qp_parameter *parameter = &tensor->params[role];
        if (parameter->array.storage) {
            double value = qp_float_value(parameter->array.dtype, parameter->array.data);
            qp_parameter_drop(parameter);
            parameter->scalar = value;
        }
    }
    tensor->groups = (qp_grouping){0};
}

/* Sums of squares in units of 4^exponent, since float64 values would overflow theirs. */
typedef struct {
    double error, values;
    int exponent;
} square_sums;

QP_INLINE void add_sums(square_sums *total, square_sums part) {
    if (part.values == 0)
        return;
    if (total->values == 0 || part.exponent > total->exponent) {
        square_sums smaller = *total;
        *total = part;
        part = smaller;
    }
    double factor = qp_times_power_of_two(1, 2 * (int)qp_min(part.exponent - total->exponent, 0));
    total->error += part.error * factor;
    total->values += part.values * factor;
}

typedef struct {
    square_sums whole, row;
    int64_t groups_in_row;
    double worst_row;
} error_tally;

static double relative_error(square_sums sums) {
    return sums.values > 0 ? sqrt(sums.error / sums.values) : 0;
}

static void tally_run(const qp_quantize_job *job, error_tally *tally) {
    error_tally now = *tally;
    for (int64_t i = 0; i < job->group_count; i++) {
        qp_group_error group = job->errors[i];
        add_sums(&now.row,
                 (square_sums){group.squared_error, group.squared_values, group.exponent});
        if (++now.groups_in_row < job->groups.shape[1])
            continue;
        now.worst_row = fmax(now.worst_row, relative_error(now.row));
        add_sums(&now.whole, now.row);
        now.row = (square_sums){0};
        now.groups_in_row = 0;
    }
    *tally = now;
}

static qp_status fit(qp_feed *feed, qp_quantize_job job, qp_tensor **out, qp_error *error) {
    qp_scale_grid grid;
    QP_SCOPED(qp_drop_memory) qp_steady_column *steady = NULL;
    /* The weight works by moving the bias. */
    if (!job.type.is_signed)
        QP_TRY(qp_find_steady_columns(feed, &job.groups, &steady, error));
    job.steady = steady;
    QP_TRY(plan_grid(feed, &job, &grid, error));
    QP_SCOPED(qp_tensor_drop) qp_tensor *tensor = NULL;
    QP_TRY(allocate_result(feed, &job, &tensor, error));
    QP_SCOPED(qp_drop_memory)
    qp_group_error *errors =
        qp_allocate(qp_min(qp_group_count(&job.groups), QP_RUN_GROUPS) * sizeof *errors);
    if (!errors)
        return QP_FAIL_MEMORY(error);
    job.errors = errors;
    error_tally tally = {0};
    do {
        QP_TRY(qp_next_run(feed, &job, error));
        if (job.group_count && !qp_backend_of(tensor)->quantize(&job)) {
            QP_TRY_IN(qp_check_finite(feed, error), error, "cannot quantize");
            return QP_FAIL(error, QP_ERROR_ARGUMENT, "the values changed while they were read");
        }
        tally_run(&job, &tally);
    } while (job.group_count);
    if (qp_group_count(&job.groups) == 1)
        make_parameters_scalar(tensor);
    tensor->quality = (qp_quality){"fixed_width", relative_error(tally.whole), tally.worst_row};
    *out = qp_tensor_take(&tensor);
    return QP_OK;
}

qp_status qp_read_quantize_options(const qp_quantize_options *given, qp_quantize_options *out,
                                   qp_error *error) {
    QP_TRY(qp_read_options(out, sizeof *out, given, error));
    out->bits = out->bits ? out->bits : DEFAULT_BITS;
    out->group_size = out->group_size ? out->group_size : DEFAULT_GROUP_SIZE;
    if (out->bits < 1 || out->bits > QP_MAX_QUANTIZE_BITS)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "quantizing takes 1 to %d bits, not %d",
                       QP_MAX_QUANTIZE_BITS, out->bits);
    if (out->group_size < QP_GROUP_TENSOR)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "the group size must be positive, not %" PRId64,
                       out->group_size);
    return QP_OK;
}

qp_status qp_quantize_feed(qp_feed *feed, const qp_quantize_options *options, qp_tensor **out,
                           qp_error *error) {
    if (!qp_dtype_is_wide_float(feed->dtype))
        return QP_FAIL(error, QP_ERROR_TYPE,
                       "quantizing takes float16, bfloat16, float32 or float64, not %s%s",
                       qp_dtype_label(feed->dtype),
                       qp_dtype_is_integer(feed->dtype) ? "; pack integers instead" : "");
    QP_DEFAULT_FLOAT_MODE();
    int axis = options->group_size == QP_GROUP_TENSOR ? 0 : qp_default_group_axis(&feed->shape);
    qp_quantize_job job = {
        .method = QP_BY_FITTING,
        .dtype = feed->dtype,
        .groups = qp_grouping_of(&feed->shape, axis,
                                 options->group_size > 0 ? options->group_size : INT64_MAX),
        .type = {options->bits, options->symmetric}};
    qp_tensor *exact = NULL;
    QP_TRY(qp_quantize_exactly(feed, options->bits, &job.groups, &exact, error));
    if (!exact)
        return fit(feed, job, out, error);
    *out = exact;
    return QP_OK;
}

qp_status qp_quantize(const qp_array *values, const qp_quantize_options *given, qp_tensor **out,
                      qp_error *error) {
    qp_quantize_options options;
    QP_TRY(qp_read_quantize_options(given, &options, error));
    QP_SCOPED(qp_array_feed_drop) qp_array_feed array;
    QP_TRY(qp_array_feed_init(&array, values, error));
    return qp_quantize_feed(&array.feed, &options, out, error);
}
