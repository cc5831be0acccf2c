/* Groups of values being quantized, and the parameters that they may have.
 *
 * Each lane holds one group, so every sum runs in the same order whatever the vector's width.
 * Values arrive divided by a power of two near their largest, so no square overflows or vanishes.
 * The includer defines the vectors. */
#ifndef QP_KERNELS_FIT_GROUPS_H
#define QP_KERNELS_FIT_GROUPS_H

#include "core/quantize_job.h"

typedef struct fit_groups {
    /* The caller's room, for `length` rounded up to a pair. */
    vfloat *values;  /* fit_prepare subtracts their mean */
    vfloat *weights; /* 0 past the end of a short group */
    vshort *pairs;   /* half as many, for screening */
    int length;
    bool is_summary; /* the values are the bins of a long group's histogram */
    vfloat low, high;
    vint has_zero, has_heavy_value;
    vint exponent; /* the values were divided by 2^exponent */

    /* Set by fit_limits. */
    float top_code;
    vint is_zero;
    vfloat bias_step, bias_low, bias_high; /* a step of 0 allows any bias */
    vfloat covering_scale;                 /* the smallest that clips nothing */

    /* Set by fit_prepare. */
    vfloat count, mean, spread;
} fit_groups;

// NOLINTBEGIN(bugprone-macro-parentheses): it declares the name
#define FIT_GROUPS(name, room)                                                                     \
    vfloat name##_values[room], name##_weights[room];                                              \
    vshort name##_pairs[(room) / 2];                                                               \
    fit_groups name = {name##_values, name##_weights, name##_pairs, .length = 0}
// NOLINTEND(bugprone-macro-parentheses)

/* The exponent by which to divide values of this magnitude, and the factor that does it. */
QP_INLINE vint fit_exponent(vfloat magnitude, vfloat *factor) {
    vint biased =
        vint_of_bits(vfloat_clamp(magnitude, vfloat_of(FLT_MIN), vfloat_of(0x1p126F))) >> 23;
    *factor = vfloat_of_bits((254 - biased) << 23);
    return biased - 127;
}

QP_INLINE vint fit_octave(vfloat scale, vint exponent) {
    return (vint_of_bits(scale) >> 23) - 127 + exponent - QP_LOWEST_OCTAVE;
}

/* Works out, from `low`, `high` and `has_zero`, which parameters each group may have. */
QP_INLINE void fit_limits(fit_groups *groups, qp_code_type type, bool has_grid) {
    const vfloat zero = {0};
    float top = groups->top_code = (float)((1 << type.bits) - 1);
    vfloat magnitude = vfloat_max(groups->high, -groups->low), scale;
    groups->is_zero = magnitude == 0;
    if (type.is_signed) {
        float bias = type.bits == 1 ? -0.5F : -(top + 1) / 2;
        scale = vfloat_max(groups->low / bias, groups->high / (top + bias));
        groups->low = scale * bias;
        groups->high = scale * (top + bias);
        groups->bias_step = zero;
        groups->bias_low = groups->bias_high = vfloat_of(bias);
    } else {
        /* A whole bias puts zero on a code. A grid's bias only reaches ranges that hold zero. */
        float step = has_grid ? qp_bias_unit(type.bits) : 0, whole_step = step > 1 ? step : 1;
        float lowest = has_grid ? -step * (QP_MAX_LEVELS - 1) : -FLT_MAX;
        groups->bias_step = vfloat_select(groups->has_zero, vfloat_of(whole_step), vfloat_of(step));
        groups->bias_low = vfloat_select(groups->has_zero, vfloat_of(lowest > -top ? lowest : -top),
                                         vfloat_of(lowest));
        groups->bias_high =
            vfloat_select(groups->has_zero, zero, vfloat_of(has_grid ? 0 : FLT_MAX));
        if (has_grid) {
            groups->low = vfloat_min(groups->low, zero);
            groups->high = vfloat_max(groups->high, zero);
        }
        scale =
            vfloat_max(groups->high - groups->low, magnitude * 0x1p-20F) / (top + 1 - whole_step);
    }
    groups->covering_scale = vfloat_select(groups->is_zero, vfloat_of(1), scale);
}

QP_INLINE void fit_prepare(fit_groups *groups) {
    vfloat count = {0}, sum = {0}, spread = {0};
    QP_KEEP_LOOP
    for (int i = 0; i < groups->length; i++) {
        count += groups->weights[i];
        sum += groups->weights[i] * groups->values[i];
    }
    groups->count = vfloat_max(count, vfloat_of(1));
    vfloat mean = groups->mean = sum / groups->count;
    QP_KEEP_LOOP
    for (int i = 0; i < groups->length; i++) {
        vfloat centred = groups->values[i] -= mean;
        spread += groups->weights[i] * centred * centred;
    }
    groups->spread = spread;
}

/* The nearest code to a position on the scale of codes. */
QP_INLINE vfloat fit_code(vfloat position, float top_code) {
    return vfloat_round(vfloat_clamp(position, (vfloat){0}, vfloat_of(top_code)));
}

/* The allowed bias that puts the mean nearest to `centre`. */
QP_INLINE vfloat fit_bias(const fit_groups *groups, vfloat scale, vfloat centre) {
    vfloat bias = vfloat_clamp(groups->mean / scale - centre, groups->bias_low, groups->bias_high);
    vint is_free = groups->bias_step == 0;
    vfloat step = vfloat_select(is_free, vfloat_of(1), groups->bias_step);
    return vfloat_select(is_free, bias, vfloat_round(bias / step) * step);
}

/* Sums of each value's rounding, in codes: alone, times the value, and squared. */
typedef struct {
    vfloat sum, with_values, squares;
} fit_residuals;

QP_INLINE fit_residuals fit_measure(const fit_groups *groups, vfloat inverse, vfloat centre) {
    fit_residuals sums = {0};
    QP_KEEP_LOOP
    for (int i = 0; i < groups->length; i++) {
        vfloat position = groups->values[i] * inverse + centre;
        vfloat residual = fit_code(position, groups->top_code) - position;
        vfloat weighted = groups->weights[i] * residual;
        sums.sum += weighted;
        sums.with_values += weighted * groups->values[i];
        sums.squares += weighted * residual;
    }
    return sums;
}

#endif
