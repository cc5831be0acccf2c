/* Surveys and quantizes groups of up to QP_SHORT_GROUP values, one group to a lane. */
#include "cpu/fitting.h"

#include "cpu/group_walk.h"
#include "kernels/fit_short.h"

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
    vfloat padding = {0}, *values = groups->values, *weights = groups->weights;
    for (int column = 0; column < length; column += LANES) {
        vfloat square[LANES];
        for (int lane = 0; lane < LANES; lane++)
            square[lane] = vfloat_load(batch->values + batch->starts[first + lane] + column);
        vfloat_transpose(square);
        if (column == 0)
            padding = square[0];
        for (int i = 0; i < LANES; i++) {
            vint inside = column + i < lengths;
            values[column + i] = vfloat_select(inside, square[i], padding);
            weights[column + i] = vfloat_select(inside, vfloat_of(1), (vfloat){0});
            range_add(&range, values[column + i]);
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

static void survey_task(void *context, int64_t begin, int64_t end) {
    survey_job *shared = context;
    const qp_quantize_job *job = shared->job;
    qp_survey survey = {0};
    group_batch batch;
    FIT_GROUPS(groups, QP_SHORT_GROUP);
    for (; begin < end && !survey.not_finite; begin += batch.count) {
        load_batch(job, begin, end, &batch);
        for (int first = 0; first < batch.count && !survey.not_finite; first += LANES) {
            vfloat factor;
            survey.not_finite = !load_lanes(&batch, first, (int)job->groups.size, &groups, &factor);
            survey_lanes(job, &groups, (int)qp_min(LANES, batch.count - first), &survey);
        }
    }
    pthread_mutex_lock(&shared->lock);
    for (int i = 0; i < SURVEY_COUNTS; i++)
        ((int64_t *)shared->total)[i] += ((int64_t *)&survey)[i];
    pthread_mutex_unlock(&shared->lock);
}

qp_status cpu_survey(const qp_quantize_job *job, qp_survey *survey, qp_error *error) {
    (void)error;
    survey_job shared = {job, survey, PTHREAD_MUTEX_INITIALIZER};
    qp_parallel_for(job->group_count, 16 * groups_per_batch(job), survey_task, &shared);
    return QP_OK;
}

typedef struct {
    CACHE_ALIGNED int32_t codes[TILE + QP_SHORT_GROUP + TILE_SLACK];
    CACHE_ALIGNED int32_t scale_codes[BATCH_GROUPS], bias_codes[BATCH_GROUPS];
} batch_codes;

/* A store runs on into later groups, so write their places later: last columns first. */
QP_INLINE void store_codes(const fit_groups *groups, code_rule rule, int count,
                           const int32_t *starts, int32_t *codes) {
    const vfloat *values = groups->values;
    for (int column = (groups->length - 1) / LANES * LANES; column >= 0; column -= LANES) {
        vfloat square[LANES];
        for (int i = 0; i < LANES; i++)
            square[i] = vfloat_of_bits(code_by(rule, values[column + i]));
        vfloat_transpose(square);
        for (int lane = 0; lane < count; lane++)
            vbyte_store(codes + starts[lane] + column, (vbyte)square[lane]);
    }
}

static bool fit_lanes(const qp_quantize_job *job, const group_batch *batch, int first,
                      fit_groups *groups, batch_codes *out) {
    vfloat factor;
    if (!load_lanes(batch, first, (int)job->groups.size, groups, &factor))
        return false;
    fit_result fit = fit_short_lanes(job, batch->first_group + first, factor, groups);
    int count = (int)qp_min(LANES, batch->count - first);
    store_codes(groups, code_rule_of(job, groups, &fit), count, batch->starts + first, out->codes);
    if (job->grid) {
        vint_store(out->scale_codes + first, scale_code_of(groups, &fit));
        vint_store(out->bias_codes + first, bias_code_of(job, &fit));
    }
    record_short_lanes(job, batch->first_group + first, count, groups, &fit);
    return true;
}

static void pack_parameter(qp_planes planes, const group_batch *batch, const int32_t *codes) {
    if (planes.base)
        cpu_pack_tile(codes, sizeof *codes, batch->count,
                      qp_planes_from(planes, batch->first_group));
}

static qp_status fit_task(void *context, int64_t begin, int64_t end, qp_error *error) {
    const qp_quantize_job *job = context;
    group_batch batch;
    batch_codes out;
    FIT_GROUPS(groups, QP_SHORT_GROUP);
    for (; begin < end; begin += batch.count) {
        load_batch(job, begin, end, &batch);
        for (int first = 0; first < batch.count; first += LANES)
            if (!fit_lanes(job, &batch, first, &groups, &out))
                return QP_FAIL(error, QP_ERROR_ARGUMENT, "not finite");
        cpu_pack_tile(out.codes, sizeof out.codes[0], batch.elements,
                      qp_planes_from(job->codes, batch.first_element));
        pack_parameter(job->scale_codes, &batch, out.scale_codes);
        pack_parameter(job->bias_codes, &batch, out.bias_codes);
    }
    return QP_OK;
}

bool cpu_fit_short_groups(const qp_quantize_job *job) {
    return qp_parallel_try(job->group_count, TASK_BATCHES * groups_per_batch(job), fit_task,
                           (void *)job, NULL) == QP_OK;
}
