/* Quantizes long groups: finds each one's range, fits its histogram, and encodes it.
 * Each pass goes by tiles whose results combine in any order, so threads can share a group.
 * A tile may come in several runs, each with room to be padded to SUM_LANES. */
#ifndef QP_KERNELS_FIT_LONG_H
#define QP_KERNELS_FIT_LONG_H

#include "kernels/fit_values.h"

enum {
    LONG_TILE = 4096,
    BINS = QP_SHORT_GROUP,
    /* With more bits, a bin is too wide to show the rounding. */
    MAX_SEARCH_BITS = 5,
    /* Sums keep this many partial results, whatever the vector's width. */
    SUM_LANES = 16
};

/* Fixed point, since float sums depend on their order. The parts are 32 bits apart. */
typedef struct {
    int64_t parts[3];
} fixed_sum;

typedef struct {
    int64_t first, length, exponent;
    int64_t low, high; /* as order_key gives them */
    int64_t has_zero, not_finite;
    int64_t bins[BINS];
    float factor, scale, bias;
    int fitted_exponent;
    bool is_zero;
    fixed_sum squared_error, squared_values;
} long_group;

/* Integers in the order of the floats. Doing it twice gives the bits back. */
QP_INLINE int32_t order_key(int32_t bits) {
    return bits ^ (bits >> 31 & INT32_MAX);
}

/* Adding zero makes the two zeros one, so that the order of tiles cannot show. */
QP_INLINE int64_t key_of_float(float value) {
    return order_key((int32_t)bits_of_float(value + 0));
}

QP_INLINE float float_of_key(int64_t key) {
    return float_of_bits((uint32_t)order_key((int32_t)key));
}

QP_INLINE void long_group_start(const qp_quantize_job *job, int64_t place, long_group *group) {
    memset(group, 0, sizeof *group);
    group->first = qp_group_start(&job->groups, place);
    group->length = qp_group_start(&job->groups, place + 1) - group->first;
    group->exponent = job->dtype == QP_FLOAT64 ? 1 - DBL_MAX_EXP : 0;
    group->low = key_of_float(FLT_MAX);
    group->high = key_of_float(-FLT_MAX);
}

QP_INLINE bool searches_bins(const qp_quantize_job *job) {
    return job->type.bits <= MAX_SEARCH_BITS;
}

QP_INLINE void pad_run(float *values, int count, float padding) {
    for (int i = count; i % SUM_LANES; i++)
        values[i] = padding;
}

QP_INLINE void range_add_run(value_range *range, float *values, int count) {
    pad_run(values, count, values[0]);
    for (int i = 0; i < count; i += LANES)
        range_add(range, vfloat_load(values + i));
}

QP_INLINE void merge_range(long_group *group, const value_range *range) {
    for (int lane = 0; lane < LANES; lane++) {
        total_min(&group->low, key_of_float(LANE(range->low, lane)));
        total_max(&group->high, key_of_float(LANE(range->high, lane)));
        total_max(&group->has_zero, LANE(range->least_magnitude, lane) == 0);
    }
    total_max(&group->not_finite, !range_is_finite(range));
}

/* Puts the ranges of some groups in the lanes, and gives each its factor. */
QP_INLINE void set_long_ranges(long_group *groups, int count, fit_groups *lanes) {
    value_range range = {0};
    vint exponents = {0};
    for (int lane = 0; lane < count; lane++) {
        LANE(range.low, lane) = float_of_key(groups[lane].low);
        LANE(range.high, lane) = float_of_key(groups[lane].high);
        LANE(range.least_magnitude, lane) = groups[lane].has_zero ? 0 : 1;
        LANE(exponents, lane) = (int)groups[lane].exponent;
    }
    vfloat factor = set_range(lanes, &range, exponents);
    for (int lane = 0; lane < count; lane++)
        groups[lane].factor = LANE(factor, lane);
}

/* Zeros go to a bin past the last, since they come back exactly whatever the fit. */
QP_INLINE void bin_run(const long_group *group, float *values, int count, int32_t *places,
                       uint16_t *bins) {
    float factor = group->factor, low = float_of_key(group->low) * factor;
    float width = float_of_key(group->high) * factor - low, per_unit = width > 0 ? BINS / width : 0;
    pad_run(values, count, 0);
    for (int i = 0; i < count; i += LANES) {
        vfloat value = vfloat_load(values + i);
        vfloat place =
            vfloat_clamp((value * factor - low) * per_unit, (vfloat){0}, vfloat_of(BINS - 1));
        vint_store(places + i, vint_truncate(vfloat_select(value == 0, vfloat_of(BINS), place)));
    }
    for (int i = 0; i < count; i++)
        bins[places[i]]++;
}

QP_INLINE void merge_bins(long_group *group, const uint16_t *bins) {
    QP_KEEP_LOOP
    for (int bin = 0; bin < BINS; bin++)
        total_add(&group->bins[bin], bins[bin]);
}

/* Chooses and stores the parameters of the groups whose ranges are in the lanes. */
QP_INLINE void fit_long_lanes(const qp_quantize_job *job, int64_t first_group, long_group *groups,
                              int count, fit_groups *lanes) {
    lanes->is_summary = true;
    lanes->length = searches_bins(job) ? BINS : 0;
    QP_KEEP_LOOP
    for (int bin = 0; bin < lanes->length; bin++) {
        lanes->values[bin] = lanes->low + (lanes->high - lanes->low) * (((float)bin + 0.5F) / BINS);
        lanes->weights[bin] = (vfloat){0};
    }
    for (int lane = 0; lane < count; lane++) {
        float weight = BINS / (float)groups[lane].length;
        QP_KEEP_LOOP
        for (int bin = 0; bin < lanes->length; bin++)
            LANE(lanes->weights[bin], lane) = (float)groups[lane].bins[bin] * weight;
    }
    fit_result fit = fit_search(lanes, job);
    for (int lane = 0; lane < count; lane++) {
        groups[lane].scale = LANE(fit.scale, lane);
        groups[lane].bias = LANE(fit.bias, lane);
        groups[lane].fitted_exponent = LANE(lanes->exponent, lane);
        groups[lane].is_zero = LANE(lanes->is_zero, lane);
        store_float_parameters(job, lanes, &fit, lane, first_group + lane);
    }
}

typedef struct {
    vfloat errors[SUM_LANES / LANES], squares[SUM_LANES / LANES];
} tile_sums;

QP_INLINE void encode_run(const qp_quantize_job *job, const long_group *group, float *values,
                          int count, int32_t *codes, tile_sums *sums) {
    float inverse = 1 / group->scale, top_code = (float)((1 << job->type.bits) - 1);
    float factor = group->factor, bias = group->bias;
    int origin = code_origin(job->type);
    vint index = {0};
    for (int lane = 0; lane < LANES; lane++)
        LANE(index, lane) = lane;
    pad_run(values, count, 0);
    for (int row = 0; row < count; row += SUM_LANES) {
        QP_UNROLL
        for (int part = 0; part < SUM_LANES / LANES; part++) {
            int at = row + part * LANES;
            vfloat value = vfloat_load(values + at) * factor;
            vfloat position = value * inverse - bias, code = fit_code(position, top_code);
            vfloat residual = vfloat_select(index + at < count, code - position, (vfloat){0});
            sums->errors[part] += residual * residual;
            sums->squares[part] += value * value;
            vint_store(codes + at, vint_truncate(code) - origin);
        }
    }
}

QP_INLINE void fixed_sum_add(fixed_sum *total, const vfloat *partials, double factor) {
    double sum = 0;
    QP_UNROLL
    for (int i = 0; i < SUM_LANES; i++)
        sum += LANE(partials[i / LANES], i % LANES);
    sum *= factor;
    for (size_t i = 0; i < QP_COUNT(total->parts); i++) {
        int64_t whole = (int64_t)sum;
        total_add(&total->parts[i], whole);
        sum = (sum - (double)whole) * 0x1p32;
    }
}

QP_INLINE void merge_sums(long_group *group, const tile_sums *sums) {
    fixed_sum_add(&group->squared_error, sums->errors, (double)group->scale * group->scale);
    fixed_sum_add(&group->squared_values, sums->squares, 1);
}

QP_INLINE float fixed_sum_value(const fixed_sum *sum) {
    return (float)((double)sum->parts[0] + (double)sum->parts[1] * 0x1p-32 +
                   (double)sum->parts[2] * 0x1p-64);
}

QP_INLINE qp_group_error long_group_error(const long_group *group) {
    return (qp_group_error){group->is_zero ? 0 : fixed_sum_value(&group->squared_error),
                            fixed_sum_value(&group->squared_values), group->fitted_exponent};
}

#endif
