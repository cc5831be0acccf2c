/* Surveys and quantizes groups of up to QP_SHORT_GROUP values, one group to a lane. */
#include "cpu/fitting.h"

#include <pthread.h>

enum { BATCH_GROUPS = 256, TASK_BATCHES = 8 };

/* Consecutive groups that fill a tile. Lanes past `count` repeat the last group. */
typedef struct {
    CACHE_ALIGNED float values[TILE + QP_SHORT_GROUP + TILE_SLACK];
    CACHE_ALIGNED int32_t starts[BATCH_GROUPS], lengths[BATCH_GROUPS], exponents[BATCH_GROUPS];
    int64_t first_group, first_element;
    int count, elements;
    size_t element_size;
    uintptr_t next_values; /* the address of the next batch's */
} group_batch;

static int64_t groups_per_batch(const qp_quantize_job *job) {
    return qp_min(TILE / job->groups.size / 16 * 16, BATCH_GROUPS);
}

static void load_batch(const qp_quantize_job *job, int64_t begin, int64_t end, group_batch *batch) {
    batch->first_group = job->first_group + begin;
    batch->first_element = qp_group_start(&job->groups, batch->first_group);
    batch->count = (int)qp_min(end - begin, groups_per_batch(job));
    const void *values = qp_job_values_at(job, batch->first_element);
    group_walk walk = walk_from(&job->groups, batch->first_element);
    int start = 0, length = 0, exponent = 0;
    for (int i = 0; i < qp_round_up(batch->count, LANES); i++) {
        if (i < batch->count) {
            start += length;
            length = (int)walk.left_in_group;
            walk_on(&walk, length, 1);
        }
        if (job->dtype == QP_FLOAT64) {
            const double *group = (const double *)values + start;
            exponent = float64_exponent(group, length, job->offset);
            load_floats(job, group, length, exponent, batch->values + start);
        }
        batch->starts[i] = start;
        batch->lengths[i] = length;
        batch->exponents[i] = exponent;
    }
    batch->elements = start + length;
    batch->element_size = qp_dtype_size(job->dtype);
    batch->next_values = (uintptr_t)values + batch->elements * batch->element_size;
    if (job->dtype != QP_FLOAT64)
        load_floats(job, values, batch->elements, 0, batch->values);
    memset(batch->values + batch->elements, 0, job->groups.size * sizeof(float) + VECTOR_BYTES);
}

/* Moves LANES groups into the lanes. Returns false if a value is not finite. */
QP_INLINE bool load_lanes(const group_batch *batch, int first, int length, fit_groups *groups,
                          vfloat *factor) {
    vint lengths = (vint)vbyte_load(batch->lengths + first);
    prefetch(batch->next_values + batch->starts[first] * batch->element_size,
             batch->element_size * LANES * length);
    value_range range = range_start();
    vfloat padding = {0};
    for (int column = 0; column < length; column += LANES) {
        vfloat square[LANES];
        for (int lane = 0; lane < LANES; lane++)
            square[lane] = vfloat_load(batch->values + batch->starts[first + lane] + column);
        vfloat_transpose(square);
        if (column == 0)
            padding = square[0];
        for (int i = 0; i < LANES; i++) {
            vint inside = column + i < lengths;
            groups->values[column + i] = vfloat_select(inside, square[i], padding);
            groups->weights[column + i] = vfloat_select(inside, vfloat_of(1), (vfloat){0});
            range_add(&range, groups->values[column + i]);
        }
    }
    groups->length = length;
    groups->is_summary = false;
    *factor = set_range(groups, &range, (vint)vbyte_load(batch->exponents + first));
    return range_is_finite(&range);
}

typedef struct {
    const qp_quantize_job *job;
    qp_survey *total;
    pthread_mutex_t lock;
} survey_job;

static void count_scale(qp_survey *survey, qp_dtype dtype, int octave) {
    /* A float64 tensor can need scales that float32 lacks, or holds only coarsely. */
    survey->out_of_range |=
        octave >= QP_OCTAVES - 1 || (dtype == QP_FLOAT64 && octave < FLT_MANT_DIG);
    survey->scales[qp_min(qp_max(octave, 0), QP_OCTAVES - 1)]++;
}

static void survey_lanes(const qp_quantize_job *job, fit_groups *groups, int count,
                         qp_survey *survey) {
    vint is_far = vfloat_max(groups->low, -groups->high) * 4 > groups->high - groups->low;
    fit_limits(groups, job->type, true);
    vfloat least = groups->covering_scale * fit_effort_for(job->type.bits, true).least_scale;
    vint highest = fit_octave(groups->covering_scale, groups->exponent);
    vint lowest = fit_octave(least, groups->exponent);
    for (int lane = 0; lane < count; lane++) {
        survey->far_groups -= is_far[lane];
        survey->has_zero |= groups->has_zero[lane] != 0;
        if (groups->is_zero[lane])
            continue;
        count_scale(survey, job->dtype, highest[lane]);
        for (int octave = lowest[lane]; octave < highest[lane]; octave++)
            count_scale(survey, job->dtype, octave);
    }
}

static void survey_task(void *context, int64_t begin, int64_t end) {
    survey_job *shared = context;
    const qp_quantize_job *job = shared->job;
    qp_survey survey = {0};
    group_batch batch;
    fit_groups groups;
    for (; begin < end && !survey.not_finite; begin += batch.count) {
        load_batch(job, begin, end, &batch);
        for (int first = 0; first < batch.count && !survey.not_finite; first += LANES) {
            vfloat factor;
            survey.not_finite = !load_lanes(&batch, first, (int)job->groups.size, &groups, &factor);
            survey_lanes(job, &groups, (int)qp_min(LANES, batch.count - first), &survey);
        }
    }
    pthread_mutex_lock(&shared->lock);
    qp_survey *total = shared->total;
    for (int octave = 0; octave < QP_OCTAVES; octave++)
        total->scales[octave] += survey.scales[octave];
    total->far_groups += survey.far_groups;
    total->has_zero |= survey.has_zero;
    total->out_of_range |= survey.out_of_range;
    total->not_finite |= survey.not_finite;
    pthread_mutex_unlock(&shared->lock);
}

void cpu_survey(const qp_quantize_job *job, qp_survey *survey) {
    survey_job shared = {job, survey, PTHREAD_MUTEX_INITIALIZER};
    qp_parallel_for(job->group_count, 16 * groups_per_batch(job), survey_task, &shared);
}

typedef struct {
    CACHE_ALIGNED int32_t codes[TILE + QP_SHORT_GROUP + TILE_SLACK];
    CACHE_ALIGNED int32_t scale_codes[BATCH_GROUPS], bias_codes[BATCH_GROUPS];
} batch_codes;

/* A store runs on into later groups, so write their places later: last columns first. */
QP_INLINE void store_codes(const fit_groups *groups, const fit_result *fit, int origin, int count,
                           const int32_t *starts, int32_t *codes) {
    vfloat inverse = 1 / fit->scale, centre = groups->mean * inverse - fit->bias;
    for (int column = (groups->length - 1) / LANES * LANES; column >= 0; column -= LANES) {
        vfloat square[LANES];
        for (int i = 0; i < LANES; i++) {
            vfloat code = fit_code(groups->values[column + i] * inverse + centre, groups->top_code);
            square[i] = (vfloat)(__builtin_convertvector(code, vint) - origin);
        }
        vfloat_transpose(square);
        for (int lane = 0; lane < count; lane++)
            vbyte_store(codes + starts[lane] + column, (vbyte)square[lane]);
    }
}

static void weigh_steady_columns(const qp_quantize_job *job, int64_t first_group,
                                 fit_groups *groups) {
    for (int lane = 0; lane < LANES; lane++) {
        qp_steady_column steady = job->steady[(first_group + lane) % job->groups.shape[1]];
        if (steady.weight > 0) {
            groups->weights[steady.position][lane] *= steady.weight;
            groups->has_heavy_value[lane] = -1;
        }
    }
}

/* The error on record counts every value once. */
static void measure_unweighted(fit_groups *groups, fit_result *fit) {
    for (int i = 0; i < groups->length; i++) {
        groups->weights[i] = vfloat_min(groups->weights[i], vfloat_of(1));
        groups->values[i] += groups->mean;
    }
    fit_prepare(groups);
    fit->error = fit_error(groups, fit->scale, fit->bias);
}

static bool fit_lanes(const qp_quantize_job *job, const group_batch *batch, int first,
                      batch_codes *out) {
    fit_groups groups;
    vfloat factor;
    if (!load_lanes(batch, first, (int)job->groups.size, &groups, &factor))
        return false;
    for (int i = 0; i < groups.length; i++)
        groups.values[i] *= factor;
    if (job->steady)
        weigh_steady_columns(job, batch->first_group + first, &groups);
    fit_result fit = fit_search(&groups, job);

    int count = (int)qp_min(LANES, batch->count - first);
    store_codes(&groups, &fit, code_origin(job->type), count, batch->starts + first, out->codes);
    vbyte_store(out->scale_codes + first, (vbyte)(fit.level & ~groups.is_zero));
    vfloat bias_codes = job->grid ? fit.bias / -qp_bias_unit(job->type.bits) : (vfloat){0};
    vbyte_store(out->bias_codes + first, (vbyte) __builtin_convertvector(bias_codes, vint));

    if (job->steady)
        measure_unweighted(&groups, &fit);
    vfloat mean = groups.mean;
    for (int lane = 0; job->offset != 0 && lane < count; lane++)
        mean[lane] += (float)qp_times_power_of_two(job->offset, -groups.exponent[lane]);
    vfloat squared_values = groups.spread + groups.count * mean * mean;
    vfloat squared_error = vfloat_select(groups.is_zero, (vfloat){0}, fit.error);
    for (int lane = 0; lane < count; lane++) {
        int64_t group = batch->first_group + first + lane;
        job->errors[group - job->first_group] =
            (qp_group_error){squared_error[lane], squared_values[lane], groups.exponent[lane]};
        if (!job->grid)
            store_float_parameters(job, &groups, &fit, lane, group);
    }
    return true;
}

static void pack_parameter(const qp_tensor *nested, const group_batch *batch,
                           const int32_t *codes) {
    if (nested)
        cpu_pack_tile(codes, sizeof *codes, batch->count,
                      qp_planes_from(nested->planes, batch->first_group));
}

static qp_status fit_task(void *context, int64_t begin, int64_t end, qp_error *error) {
    const qp_quantize_job *job = context;
    group_batch batch;
    batch_codes out;
    for (; begin < end; begin += batch.count) {
        load_batch(job, begin, end, &batch);
        for (int first = 0; first < batch.count; first += LANES)
            if (!fit_lanes(job, &batch, first, &out))
                return QP_FAIL(error, QP_ERROR_ARGUMENT, "not finite");
        cpu_pack_tile(out.codes, sizeof out.codes[0], batch.elements,
                      qp_planes_from(job->out->planes, batch.first_element));
        pack_parameter(job->out->params[QP_SCALE].nested, &batch, out.scale_codes);
        pack_parameter(job->out->params[QP_BIAS].nested, &batch, out.bias_codes);
    }
    return QP_OK;
}

bool cpu_fit_short_groups(const qp_quantize_job *job) {
    return qp_parallel_try(job->group_count, TASK_BATCHES * groups_per_batch(job), fit_task,
                           (void *)job, NULL) == QP_OK;
}
