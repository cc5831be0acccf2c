/* Rounds each group to multiples of one step, which follows the size of its values. */
#include "cpu/fitting.h"

#include "kernels/fit_values.h"

#include <pthread.h>

enum {
    /* Sums keep this many partial results, whatever the vector's width. */
    SUM_LANES = 16,
    PARTS = SUM_LANES / LANES,
    TASK_VALUES = 16 * TILE,
    GROUP_SPANS = QP_STEP_GROUP / QP_STEADY_SPAN
};

/* Its numbers are in units of 2^exponent, as are its values once multiplied by `factor`. */
typedef struct {
    CACHE_ALIGNED float values[QP_STEP_GROUP];
    int length, exponent, zeros, positives;
    float factor, peak, offset;
    float typical; /* the mean magnitude, zeros aside; an outlier hardly moves it */
} step_group;

QP_INLINE float sum_of(const vfloat *partials) {
    vfloat sums[PARTS];
    memcpy(sums, partials, sizeof sums);
    float *lanes = (float *)sums;
    QP_UNROLL
    for (int half = SUM_LANES / 2; half; half /= 2)
        for (int i = 0; i < half; i++)
            lanes[i] += lanes[i + half];
    return lanes[0];
}

/* Returns false if a value is not finite. */
QP_INLINE bool load_group(const qp_quantize_job *job, int64_t number, step_group *group) {
    int64_t first = qp_group_start(&job->groups, number);
    int length = group->length = (int)(qp_group_start(&job->groups, number + 1) - first);
    const void *source = qp_job_values_at(job, first);
    int loaded = job->dtype == QP_FLOAT64 ? float64_exponent(source, length, job->offset) : 0;
    if (job->dtype == QP_FLOAT64 && job->offset != 0)
        loaded = (int)qp_max(loaded, ilogb(job->offset));
    float offset = (float)qp_times_power_of_two(job->offset, -loaded);
    memset(group->values + (length - 1) / SUM_LANES * SUM_LANES, 0, SUM_LANES * sizeof(float));
    load_floats(job, source, length, loaded, group->values);

    int32_t peak = 0, nonzeros = 0, positives = 0;
    for (int i = 0, end = (int)qp_round_up(length, SUM_LANES); i < end; i++) {
        int32_t bits = (int32_t)bits_of_float(group->values[i]), magnitude = bits & INT32_MAX;
        peak = magnitude > peak ? magnitude : peak;
        nonzeros += magnitude > 0;
        positives += bits > 0;
    }
    if (peak > (int32_t)bits_of_float(FLT_MAX))
        return false;
    int64_t greatest = qp_max(peak, bits_of_float(offset) & INT32_MAX);
    int exponent = (int)qp_min((greatest >> (FLT_MANT_DIG - 1)) - (FLT_MAX_EXP - 2), -FLT_MIN_EXP);
    group->exponent = loaded + exponent;
    group->factor = (float)qp_times_power_of_two(1, -exponent);
    group->peak = float_of_bits(peak) * group->factor;
    group->offset = offset * group->factor;
    group->zeros = length - nonzeros;
    group->positives = positives;

    vfloat sums[PARTS] = {0};
    for (int i = 0; i < length; i += SUM_LANES) {
        QP_UNROLL
        for (int part = 0; part < PARTS; part++) {
            vint bits = vint_of_bits(vfloat_load(group->values + i + part * LANES));
            sums[part] += vfloat_of_bits(bits & INT32_MAX) * group->factor;
        }
    }
    group->typical = sum_of(sums) / (float)qp_max(nonzeros, 1);
    return true;
}

typedef struct {
    const qp_quantize_job *job;
    qp_step_survey *total;
    pthread_mutex_t lock;
} survey_job;

static void merge_surveys(qp_step_survey *total, qp_step_survey part) {
    total->zeros += part.zeros;
    total->positives += part.positives;
    total->reach = part.reach > total->reach ? part.reach : total->reach;
    total->least_peak = part.least_peak < total->least_peak ? part.least_peak : total->least_peak;
    total->not_finite |= part.not_finite;
}

static void survey_task(void *context, int64_t begin, int64_t end) {
    survey_job *shared = context;
    qp_step_survey found = QP_EMPTY_STEP_SURVEY;
    step_group group;
    for (; begin < end && !found.not_finite; begin++) {
        found.not_finite = !load_group(shared->job, shared->job->first_group + begin, &group);
        if (!found.not_finite)
            merge_surveys(
                &found, (qp_step_survey){group.zeros, group.positives,
                                         group.peak > 0 ? group.peak / group.typical : 0,
                                         qp_times_power_of_two(group.peak, group.exponent), false});
    }
    pthread_mutex_lock(&shared->lock);
    merge_surveys(shared->total, found);
    pthread_mutex_unlock(&shared->lock);
}

void cpu_survey_steps(const qp_quantize_job *job, qp_step_survey *survey) {
    survey_job shared = {job, survey, PTHREAD_MUTEX_INITIALIZER};
    qp_parallel_for(job->group_count, qp_divide_up(TASK_VALUES, job->groups.size), survey_task,
                    &shared);
}

/* A step with few significant bits compresses, which matters more the shorter the group.
 * `threshold` is a fraction: 0 rounds down, and UINT32_MAX up, by half at most. */
static float shortened(float step, int64_t length, uint32_t threshold) {
    int kept = (int)qp_min(qp_max(63 - __builtin_clzll(length) - 4, 1), 7);
    int cut = FLT_MANT_DIG - 1 - kept;
    return float_of_bits((bits_of_float(step) + (threshold >> (32 - cut))) >> cut << cut);
}

/* The step as it is stored. It is finite, clips nothing, and leaves the group's peak above zero. */
static float choose_step(const qp_quantize_job *job, int64_t number, const step_group *group) {
    float least = group->peak / (float)(code_origin(job->type) - 1 - qp_greatest_bias(job));
    float step = group->typical * job->step, most = group->peak * 1.3F;
    /* Thresholds spread by the golden ratio keep equal groups from all jumping at once. */
    step = shortened(step < most ? step : most, job->groups.size, (uint32_t)number * 0x9e3779b9U);
    if (step < least)
        step = shortened(least, job->groups.size, UINT32_MAX);
    if (group->exponent >= (job->dtype == QP_FLOAT64 ? DBL_MAX_EXP : FLT_MAX_EXP) - 4)
        step = step < group->peak ? step : group->peak;
    /* Only a subnormal step changes when it is stored. */
    int unit = job->dtype == QP_FLOAT64 ? DBL_MIN_EXP - DBL_MANT_DIG : FLT_MIN_EXP - FLT_MANT_DIG;
    int places = group->exponent - unit;
    return places < 100 ? (float)ldexp(ceil(ldexp(step, places)), -places) : step;
}

QP_INLINE bool holds_zero(const float *values, int count) {
    int zeros = 0;
    for (int i = 0; i < count; i++)
        zeros += values[i] == 0;
    return zeros;
}

/* Gives each span the bias that brings its steady column almost onto a code. That code ends in the
 * same alternating bits in every row, so dropping them moves the whole column alike. */
static void choose_biases(const qp_quantize_job *job, int64_t number, const step_group *group,
                          float step, float *biases) {
    int64_t per_row = job->groups.shape[1], first = number % per_row * GROUP_SPANS;
    int16_t codes[GROUP_SPANS];
    int spans = (int)qp_divide_up(group->length, QP_STEADY_SPAN);
    int units = 1 << QP_STEADY_BIAS_BITS, period = 1 << job->bias_codes.type.bits;
    for (int span = 0; span < spans; span++) {
        qp_steady_column steady = job->steady[first + span];
        int at = span * QP_STEADY_SPAN;
        int length = (int)qp_min(QP_STEADY_SPAN, group->length - at), code = 0;
        if (steady.weight > 0 && !holds_zero(group->values + at, length)) {
            float position = group->values[at + steady.position] * group->factor / step;
            long past = lrintf(position * (float)units) - 0x55L * units;
            code = (int)((past + period / 2) & (period - 1)) - period / 2;
        }
        codes[span] = (int16_t)code;
        biases[span] = (float)code / (float)units;
    }
    first += number / per_row * qp_divide_up(job->groups.columns, QP_STEADY_SPAN);
    cpu_pack_tile(codes, sizeof codes[0], spans, qp_planes_from(job->bias_codes, first));
}

/* It writes up to SUM_LANES codes past the group's. */
static qp_group_error round_group(const step_group *group, float step, const float *biases,
                                  int32_t *codes) {
    float inverse = step > 0 ? 1 / step : 0, factor = group->factor, offset = group->offset;
    vfloat errors[PARTS] = {0}, squares[PARTS] = {0};
    for (int i = 0; i < group->length; i += SUM_LANES) {
        QP_UNROLL
        for (int part = 0; part < PARTS; part++) {
            vfloat value = vfloat_load(group->values + i + part * LANES) * factor;
            vfloat position = value * inverse - biases[i / QP_STEADY_SPAN];
            vfloat code = vfloat_round(position);
            /* The padding is zeros, which a bias would make look wrong. */
            vfloat miss = vfloat_select(value == 0, (vfloat){0}, code - position);
            errors[part] += miss * miss;
            squares[part] += value * (value + 2 * offset);
            vint_store(codes + i + part * LANES, vint_truncate(code));
        }
    }
    float squared_values = sum_of(squares) + (float)group->length * offset * offset;
    return (qp_group_error){sum_of(errors) * step * step, squared_values, group->exponent};
}

static qp_status encode_task(void *context, int64_t begin, int64_t end, qp_error *error) {
    const qp_quantize_job *job = context;
    step_group group;
    float biases[GROUP_SPANS] = {0};
    CACHE_ALIGNED int32_t codes[TILE + QP_STEP_GROUP + SUM_LANES];
    qp_planes out =
        qp_planes_from(job->codes, qp_group_start(&job->groups, job->first_group + begin));
    for (int held = 0; begin < end; begin++) {
        int64_t number = job->first_group + begin;
        if (!load_group(job, number, &group))
            return QP_FAIL(error, QP_ERROR_ARGUMENT, "not finite");
        float step = group.peak > 0 ? choose_step(job, number, &group) : 0;
        store_float(job, job->scales, number, qp_times_power_of_two(step, group.exponent));
        if (job->steady)
            choose_biases(job, number, &group, step, biases);
        job->errors[begin] = round_group(&group, step, biases, codes + held);
        held += group.length;
        if (held < TILE / 2 && begin + 1 < end)
            continue;
        for (int done = 0; done < held; done += TILE)
            cpu_pack_tile(codes + done, sizeof codes[0], (int)qp_min(TILE, held - done),
                          qp_planes_from(out, done));
        out = qp_planes_from(out, held);
        held = 0;
    }
    return QP_OK;
}

bool cpu_encode_steps(const qp_quantize_job *job) {
    return qp_parallel_try(job->group_count, qp_divide_up(TASK_VALUES, job->groups.size),
                           encode_task, (void *)job, NULL) == QP_OK;
}
