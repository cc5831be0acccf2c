/* The fixed-width quantizer: chooses the form of the parameters, and measures the error. */
#include "core/float_mode.h"
#include "ops/floats.h"
#include "ops/quantizer.h"

#include <inttypes.h>
#include <math.h>

enum {
    DEFAULT_BITS = 4,
    DEFAULT_GROUP_SIZE = 32,
    /* With fewer groups, float parameters take less room than 8-bit ones with their table. */
    LEAST_GRID_GROUPS = 171,
    /* Samples come from this much of a tensor's start, which every kind of feed gives cheaply. */
    SAMPLED_ELEMENTS = QP_SLAB_BYTES / sizeof(double)
};

/* This bounds the memory for a run's errors. */
static int64_t most_run_groups(const qp_feed *feed) {
    return feed->backend->slab / 8;
}

/* Moves a job on to its next run of groups, and reads their values. Start with a group_count of 0;
 * it is 0 again after the last run. */
static qp_status next_run(qp_feed *feed, qp_quantize_job *job, qp_error *error) {
    job->dtype = feed->dtype;
    job->first_group += job->group_count;
    int64_t fitting =
        qp_min(qp_max(qp_feed_slab(feed) / job->groups.size, 1), most_run_groups(feed));
    job->group_count = qp_min(fitting, qp_group_count(&job->groups) - job->first_group);
    job->feed = job->groups.size > qp_feed_slab(feed) ? feed : NULL;
    if (!job->group_count || job->feed)
        return QP_OK;
    int64_t first = qp_group_start(&job->groups, job->first_group);
    int64_t end = qp_group_start(&job->groups, job->first_group + job->group_count);
    return feed->read(feed, first, end - first, &job->values, error);
}

qp_status qp_encode_runs(qp_feed *feed, qp_quantize_job job, bool *encoded, qp_error *error) {
    *encoded = true;
    do {
        QP_TRY(next_run(feed, &job, error));
        if (job.group_count)
            QP_TRY(feed->backend->quantize(&job, encoded, error));
    } while (job.group_count && *encoded);
    return QP_OK;
}

static qp_status survey_groups(qp_feed *feed, qp_quantize_job job, qp_survey *survey,
                               qp_error *error) {
    *survey = (qp_survey){0};
    do {
        QP_TRY(next_run(feed, &job, error));
        if (job.group_count)
            QP_TRY(feed->backend->survey(&job, survey, error));
    } while (job.group_count && !survey->not_finite);
    return QP_OK;
}

/* Leaves the job without steady columns if it finds none. */
static qp_status find_steady_columns(qp_feed *feed, qp_quantize_job *job, qp_storage **memory,
                                     qp_error *error) {
    qp_column_job search = {.dtype = feed->dtype, .groups = job->groups};
    int64_t columns = job->groups.columns;
    int64_t rows = qp_min(job->groups.shape[0], SAMPLED_ELEMENTS / columns);
    /* The weight works by moving the bias. */
    if (job->type.is_signed || rows < QP_SAMPLED_ROWS || job->groups.size > QP_SHORT_GROUP)
        return QP_OK;
    QP_TRY(feed->read(feed, 0, rows * columns, &search.values, error));
    QP_TRY(qp_storage_new(feed->backend, job->groups.shape[1] * sizeof *search.out, memory, error));
    search.row_step = rows / QP_SAMPLED_ROWS * columns;
    search.out = (qp_steady_column *)(*memory)->bytes;
    bool any;
    QP_TRY(feed->backend->weigh_columns(&search, &any, error));
    job->steady = any ? search.out : NULL;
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
    if (!job->type.is_signed && !survey.with_zero && survey.far_groups > group_count / 2) {
        QP_TRY(qp_typical_value(feed, qp_min(feed->shape.size, SAMPLED_ELEMENTS), &job->offset,
                                error));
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

qp_status qp_give_levels(qp_tensor *tensor, const void *levels, qp_dtype dtype, qp_error *error) {
    const qp_backend *backend = qp_backend_of(tensor);
    int64_t count = tensor->level_count = INT64_C(1) << qp_tensor_bits(tensor);
    QP_TRY(qp_floats_allocate(&tensor->levels, backend, dtype, count, error));
    return qp_transfer(qp_cpu_backend(), levels, count * qp_dtype_size(dtype), backend,
                       tensor->levels.data, error);
}

static qp_status allocate_parameter(const qp_feed *feed, qp_quantize_job *job, qp_tensor *tensor,
                                    qp_role role, qp_error *error) {
    const qp_backend *backend = qp_backend_of(tensor);
    qp_parameter *parameter = &tensor->params[role];
    qp_shape shape = qp_shape_of_matrix(job->groups.shape[0], job->groups.shape[1]);
    if (!job->grid) {
        QP_TRY(qp_floats_allocate_in(feed->spill, &parameter->array, backend,
                                     job->dtype == QP_FLOAT64 ? QP_FLOAT64 : QP_FLOAT32, shape.size,
                                     error));
        *(role == QP_SCALE ? &job->scales : &job->biases) = parameter->array.data;
        return QP_OK;
    }
    qp_code_type type = {QP_MAX_LEVEL_BITS, false};
    QP_TRY(qp_tensor_allocate_in(feed->spill, backend, &shape, type, QP_FLOAT32, &parameter->nested,
                                 error));
    *(role == QP_SCALE ? &job->scale_codes : &job->bias_codes) = parameter->nested->planes;
    if (role == QP_SCALE)
        return qp_give_levels(parameter->nested, job->grid->levels, QP_FLOAT32, error);
    parameter->nested->params[QP_SCALE].scalar = -qp_bias_unit(job->type.bits);
    return QP_OK;
}

static qp_status allocate_result(qp_feed *feed, qp_quantize_job *job, qp_tensor **out,
                                 qp_error *error) {
    QP_TRY(qp_tensor_allocate_in(feed->spill, feed->backend, &feed->shape, job->type, feed->dtype,
                                 out, error));
    qp_tensor *tensor = *out;
    job->codes = tensor->planes;
    tensor->groups = job->groups;
    tensor->params[QP_OFFSET].scalar = job->offset;
    QP_TRY(allocate_parameter(feed, job, tensor, QP_SCALE, error));
    if (!job->type.is_signed)
        return allocate_parameter(feed, job, tensor, QP_BIAS, error);
    /* The codes of one signed bit are -1 and 0. */
    tensor->params[QP_BIAS].scalar = job->type.bits == 1 ? 0.5 : 0;
    return QP_OK;
}

/* One group is Caffe2's case: a scale and a bias that are plain numbers. */
static qp_status make_parameters_scalar(qp_tensor *tensor, qp_error *error) {
    for (qp_role role = 0; role < QP_ROLE_END; role++) {
        qp_parameter *parameter = &tensor->params[role];
        qp_floats floats = parameter->array;
        if (!floats.storage)
            continue;
        uint64_t pattern;
        QP_TRY(qp_transfer(qp_backend_of(tensor), floats.data, qp_dtype_size(floats.dtype),
                           qp_cpu_backend(), &pattern, error));
        qp_parameter_drop(parameter);
        parameter->scalar = qp_float_value(floats.dtype, &pattern);
    }
    tensor->groups = (qp_grouping){0};
    return QP_OK;
}

static qp_status fit(qp_feed *feed, qp_quantize_job job, qp_tensor **out, qp_error *error) {
    qp_scale_grid grid;
    QP_SCOPED(qp_storage_drop) qp_storage *steady = NULL, *errors = NULL;
    QP_TRY(find_steady_columns(feed, &job, &steady, error));
    QP_TRY(plan_grid(feed, &job, &grid, error));
    QP_TEMPORARY(tensor);
    QP_TRY(allocate_result(feed, &job, &tensor, error));
    int64_t run_groups = qp_min(qp_group_count(&job.groups), most_run_groups(feed));
    QP_TRY(qp_storage_new(feed->backend, run_groups * sizeof *job.errors, &errors, error));
    qp_error_tally tally = {0};
    job.errors = (qp_group_error *)errors->bytes;
    job.tally = &tally;
    bool encoded;
    QP_TRY(qp_encode_runs(feed, job, &encoded, error));
    if (!encoded) {
        QP_TRY_IN(qp_check_finite(feed, error), error, "cannot quantize");
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "the values changed while they were read");
    }
    if (qp_group_count(&job.groups) == 1)
        QP_TRY(make_parameters_scalar(tensor, error));
    tensor->quality = (qp_quality){"fixed_width", qp_relative_error(tally.whole), tally.worst_row};
    *out = qp_tensor_take(&tensor);
    return QP_OK;
}

qp_status qp_read_quantize_options(const qp_quantize_options *given, qp_quantize_options *out,
                                   qp_error *error) {
    QP_TRY(qp_read_options(out, sizeof *out, given, error));
    out->size = sizeof *out;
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
    QP_TRY(qp_array_feed_anywhere(&array, values, error));
    return qp_quantize_feed(&array.feed, &options, out, error);
}
