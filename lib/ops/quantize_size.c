/* The fixed-size quantizer: searches for the step at which the saved tensor has the size wanted. */
#include "ops/floats.h"
#include "ops/map.h"
#include "ops/quantizer.h"

#include <qplanes/device.h>

enum {
    MOST_PLANES = 16,
    MOST_TRIALS = 16,
    FEWEST_USEFUL_BITS = 3,
    /* The search starts on this much of a large tensor. */
    PREVIEW = 1 << 19
};

/* As shares of the size wanted. A size just above it would cost max_bits a whole plane. */
static const double aimed_share = 0.9985, least_share = 0.996, exact_share = 1.01;
/* Steps are in octaves over a group's typical magnitude. Normal data takes `normal_bits` at 0. */
static const double finest = -12, coarsest = 2, normal_bits = 2.5;

typedef struct {
    qp_feed *feed;
    const qp_quantize_options *options;
    qp_quantize_job job;
    double reach;
} search;

static qp_status survey_steps(qp_feed *feed, qp_quantize_job job, qp_step_survey *survey,
                              qp_error *error) {
    *survey = QP_EMPTY_STEP_SURVEY;
    do {
        QP_TRY(qp_next_run(feed, &job, error));
        feed->backend->survey_steps(&job, survey);
    } while (job.group_count && !survey->not_finite);
    return QP_OK;
}

/* Planes only compress around zero, so a tensor that lies to one side gets an offset. Not if that
 * would move a zero, or drown a small row. */
static qp_status prepare(search *state, qp_error *error) {
    qp_feed *feed = state->feed;
    int64_t size = feed->shape.size;
    qp_step_survey survey, centred;
    QP_TRY(survey_steps(feed, state->job, &survey, error));
    if (survey.not_finite)
        return qp_blame_values(feed, error);
    if (!survey.zeros && llabs(2 * survey.positives - size) > size / 2) {
        QP_TRY(
            qp_typical_value(feed, qp_min(size, QP_SAMPLED_ELEMENTS), &state->job.offset, error));
        QP_TRY(survey_steps(feed, state->job, &centred, error));
        if (!centred.not_finite && survey.least_peak >= fabs(state->job.offset) / 2)
            survey = centred;
        else
            state->job.offset = 0;
    }
    state->reach = fmax(survey.reach, 1);
    return QP_OK;
}

/* All parameters share one grouping, so the steps move into a nested tensor that repeats them. */
static qp_status add_biases(qp_feed *feed, qp_quantize_job *job, qp_tensor *tensor,
                            qp_error *error) {
    tensor->groups = qp_grouping_of(&tensor->shape, job->groups.axis, QP_STEADY_SPAN);
    qp_shape spans = qp_shape_of_matrix(tensor->groups.shape[0], tensor->groups.shape[1]);
    qp_parameter *scale = &tensor->params[QP_SCALE], *bias = &tensor->params[QP_BIAS];
    QP_TRY(qp_tensor_allocate_in(feed->spill, feed->backend, &spans, (qp_code_type){1, true},
                                 QP_FLOAT32, &scale->nested, error));
    scale->nested->groups = qp_grouping_of(&spans, 1, QP_STEP_GROUP / QP_STEADY_SPAN);
    scale->nested->params[QP_SCALE].array = scale->array;
    scale->nested->params[QP_BIAS].scalar = 1;
    scale->array = (qp_floats){0};
    QP_TRY(qp_tensor_allocate_in(feed->spill, feed->backend, &spans, job->bias_codes.type,
                                 QP_FLOAT32, &bias->nested, error));
    bias->nested->params[QP_SCALE].scalar = 1.0 / (1 << QP_STEADY_BIAS_BITS);
    scale->nested->folds = bias->nested->folds = true;
    job->bias_codes = bias->nested->planes;
    return qp_fill(feed->backend, scale->nested->planes, spans.size, 0, error);
}

/* Replaces `*tensor` with the first elements of the feed, which are whole groups. */
static qp_status encode(const search *state, double octave, const qp_shape *shape,
                        qp_tensor **tensor, qp_error *error) {
    qp_feed *feed = state->feed;
    qp_quantize_job job = state->job;
    job.groups = qp_grouping_of(shape, job.groups.axis, job.groups.size);
    job.step = (float)exp2(octave);
    /* A bias reaches over the planes that max_bits is likely to drop. */
    int droppable = (int)qp_max((int)state->options->bpw - FEWEST_USEFUL_BITS, 0);
    if (job.steady)
        job.bias_codes.type = (qp_code_type){QP_STEADY_BIAS_BITS + droppable, true};
    int planes = ilogb(state->reach / job.step + 1 + qp_greatest_bias(&job)) + 2;
    job.type = (qp_code_type){(int)qp_min(planes, MOST_PLANES), true};
    qp_tensor_free(qp_tensor_take(tensor));
    QP_TRY(qp_allocate_quantized(feed, shape, &job, tensor, error));
    (*tensor)->folds = true;
    if (job.steady)
        QP_TRY(add_biases(feed, &job, *tensor, error));
    return qp_encode_measuring(feed, job, "fixed_size", *tensor, error);
}

static qp_status share_used(const qp_tensor *tensor, const qp_quantize_options *options,
                            double *out, qp_error *error) {
    int64_t nbytes;
    QP_TRY(qp_stored_size(tensor, options->compression, &nbytes, error));
    *out = 8 * (double)nbytes / ((double)tensor->shape.size * options->bpw);
    return QP_OK;
}

/* The secant method, kept inside the steps known to be too fine and too coarse, since the size is
 * not quite monotonic. It leaves its result in `*tensor`, and its next guess in `*octave`. */
static qp_status find_step(const search *state, const qp_shape *shape, double *octave,
                           qp_tensor **tensor, qp_error *error) {
    double bpw = state->options->bpw, too_fine = -INFINITY, too_coarse = INFINITY;
    double last_octave = 0, last_share = 0, share;
    for (int trial = 0; trial < MOST_TRIALS; trial++) {
        QP_TRY(encode(state, *octave, shape, tensor, error));
        QP_TRY(share_used(*tensor, state->options, &share, error));
        bool is_done = share > 1 ? *octave >= coarsest : share >= least_share || *octave <= finest;
        *(share > 1 ? &too_fine : &too_coarse) = *octave;
        double bits_per_octave = trial ? (last_share - share) * bpw / (*octave - last_octave) : 1;
        last_octave = *octave;
        last_share = share;
        *octave += (share - aimed_share) * bpw / fmin(fmax(bits_per_octave, 0.05), 4);
        *octave = fmin(fmax(*octave, finest), coarsest);
        if (is_done)
            return QP_OK;
        if (*octave <= too_fine || *octave >= too_coarse)
            *octave = (too_fine + too_coarse) / 2;
    }
    *octave = fmin(too_coarse, coarsest);
    return encode(state, *octave, shape, tensor, error);
}

static qp_status quantize_by_steps(qp_feed *feed, const qp_quantize_options *options,
                                   qp_grouping groups, qp_tensor **out, qp_error *error) {
    search state = {feed, options, .job = {QP_BY_STEP, .dtype = feed->dtype, .groups = groups}};
    QP_SCOPED(qp_storage_drop) qp_storage *steady = NULL;
    QP_TRY(prepare(&state, error));
    /* A nested tensor decodes to float32, which cannot hold every step of float64 values. */
    if (feed->dtype != QP_FLOAT64)
        QP_TRY(qp_find_steady_columns(
            feed, qp_grouping_of(&feed->shape, groups.axis, QP_STEADY_SPAN), &steady, error));
    state.job.steady = steady ? (const qp_steady_column *)steady->bytes : NULL;
    double octave = normal_bits - options->bpw;
    QP_TEMPORARY(tensor);
    qp_shape preview = groups.axis ? qp_shape_of_matrix(PREVIEW / groups.columns, groups.columns)
                                   : qp_shape_of_vector(PREVIEW);
    if (preview.size && feed->shape.size >= INT64_C(3) * PREVIEW)
        QP_TRY(find_step(&state, &preview, &octave, &tensor, error));
    QP_TRY(feed->shape.size < QP_LEAST_SIZED_ELEMENTS
               ? encode(&state, octave, &feed->shape, &tensor, error)
               : find_step(&state, &feed->shape, &octave, &tensor, error));
    *out = qp_tensor_take(&tensor);
    return QP_OK;
}

/* Short rows share their steps, if one each would take most of the room beyond the signs. */
static qp_grouping choose_groups(const qp_shape *shape, const qp_quantize_options *options) {
    qp_grouping rows = qp_grouping_of(shape, qp_default_group_axis(shape), QP_STEP_GROUP);
    double step_bits = options->compression == QP_COMPRESS_LZ4 ? 32 : 8;
    bool affords = (double)rows.columns * (options->bpw - 1.5) >= 2 * step_bits;
    return affords ? rows : qp_grouping_of(shape, 0, QP_STEP_GROUP);
}

static qp_status quantize_on_host(qp_feed *feed, const qp_quantize_options *options,
                                  qp_tensor **out, qp_error *error) {
    qp_grouping groups = choose_groups(&feed->shape, options);
    QP_TEMPORARY(exact);
    for (int bits = (int)options->bpw; bits; bits--) {
        qp_tensor *narrower = NULL;
        QP_TRY(qp_quantize_exactly(feed, bits, &groups, &narrower, error));
        if (!narrower)
            break;
        qp_tensor_free(exact);
        exact = narrower;
    }
    double share = 0;
    if (exact && feed->shape.size >= QP_LEAST_SIZED_ELEMENTS)
        QP_TRY(share_used(exact, options, &share, error));
    if (exact && share <= exact_share) {
        *out = qp_tensor_take(&exact);
        return QP_OK;
    }
    qp_tensor_free(qp_tensor_take(&exact));
    return quantize_by_steps(feed, options, groups, out, error);
}

qp_status qp_quantize_to_size(qp_feed *feed, const qp_quantize_options *options, qp_tensor **out,
                              qp_error *error) {
    const qp_backend *host = qp_cpu_backend();
    if (feed->backend == host)
        return quantize_on_host(feed, options, out, error);
    /* Each trial is compressed, which only the CPU can do. */
    size_t nbytes = feed->shape.size * qp_dtype_size(feed->dtype);
    const void *values;
    QP_SCOPED(qp_storage_drop) qp_storage *copy = NULL;
    QP_TRY(feed->read(feed, 0, feed->shape.size, &values, error));
    QP_TRY(qp_storage_new(host, nbytes, &copy, error));
    QP_TRY(qp_transfer(feed->backend, values, nbytes, host, copy->bytes, error));
    qp_array array = {copy->bytes, feed->dtype, feed->shape.ndim, feed->shape.dims, NULL,
                      false,       NULL};
    QP_TEMPORARY(result);
    QP_TRY(qp_quantize(&array, options, &result, error));
    return qp_tensor_to(result, feed->backend->device, out, error);
}
