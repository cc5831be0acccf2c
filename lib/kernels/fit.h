/* Finds the scale and bias with the least squared error for a group of values.
 *
 * Each lane holds one group, so every sum runs in the same order whatever the vector's width.
 * Values arrive divided by a power of two near their largest, so no square overflows or vanishes.
 */
#ifndef QP_KERNELS_FIT_H
#define QP_KERNELS_FIT_H

#include "core/quantize_job.h"
#include "kernels/vector.h"

#include <float.h>
#include <math.h>

typedef struct fit_groups {
    vfloat values[QP_SHORT_GROUP];  /* fit_prepare subtracts their mean */
    vfloat weights[QP_SHORT_GROUP]; /* 0 past the end of a short group */
    int length;
    bool is_summary; /* the values are the bins of a long group's histogram */
    vfloat low, high;
    vint has_zero;
    vint exponent; /* the values were divided by 2^exponent */

    /* Set by fit_limits. */
    float top_code;
    vint is_zero;
    vfloat bias_step, bias_low, bias_high; /* a step of 0 allows any bias */
    vfloat covering_scale;                 /* the smallest that clips nothing */

    /* Set by fit_prepare. */
    vfloat count, mean, spread;
} fit_groups;

/* A scale, with the fractional code at which the mean lies. */
typedef struct {
    vfloat scale, centre, error;
} fit_guess;

/* Parameters that can be stored exactly. `level` is the scale's place in the grid, if any. */
typedef struct fit_result {
    vfloat scale, bias, error;
    vint level;
} fit_result;

/* How widely to search. Each end of the range is trimmed by `first`, then by `stride` more at a
 * time, in units of one code's step; the best guess is refitted; nearby levels are tried. */
typedef struct {
    int trims;
    float first, stride;
    int refits, levels;
    float least_scale; /* about the smallest share of the covering scale that wins */
} fit_effort;

QP_INLINE fit_effort fit_effort_for(int bits, bool has_grid) {
    static const fit_effort by_bits[] = {
        [1] = {3, 0.15F, 0.15F, 2, 2, 0.25F},  [2] = {4, 0.0F, 0.27F, 1, 2, 0.55F},
        [3] = {4, -0.15F, 0.3F, 1, 2, 0.75F},  [4] = {4, -0.3F, 0.33F, 1, 2, 0.88F},
        [5] = {4, -0.45F, 0.36F, 1, 2, 0.94F}, [6] = {4, -0.6F, 0.38F, 1, 2, 0.97F},
    };
    /* A grid's levels are too far apart to keep what a search finds among many codes. */
    static const fit_effort levels_only = {0, 0, 0, 0, 12, 0.99F};
    return bits > 6 && has_grid ? levels_only : by_bits[qp_min(bits, 6)];
}

/* The exponent by which to divide values of this magnitude, and the factor that does it. */
QP_INLINE vint fit_exponent(vfloat magnitude, vfloat *factor) {
    vint biased = (vint)vfloat_clamp(magnitude, vfloat_of(FLT_MIN), vfloat_of(0x1p126F)) >> 23;
    *factor = (vfloat)((254 - biased) << 23);
    return biased - 127;
}

QP_INLINE vint fit_octave(vfloat scale, vint exponent) {
    return ((vint)scale >> 23) - 127 + exponent - QP_LOWEST_OCTAVE;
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
    for (int i = 0; i < groups->length; i++) {
        count += groups->weights[i];
        sum += groups->weights[i] * groups->values[i];
    }
    groups->count = vfloat_max(count, vfloat_of(1));
    vfloat mean = groups->mean = sum / groups->count;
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
    fit_residuals sums = {{0}, {0}, {0}};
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

/* Rounds the values under a guess, fits the parameters to those codes by least squares, and keeps
 * the better of that and `best`. Sums of residuals stay accurate where sums of codes would not. */
static inline void fit_improve(const fit_groups *groups, vfloat scale, vfloat centre,
                               fit_guess *best) {
    vfloat inverse = 1 / scale, count = groups->count, mean = groups->mean;
    centre = mean * inverse - fit_bias(groups, scale, centre);
    fit_residuals sums = fit_measure(groups, inverse, centre);

    vfloat mean_code = centre + sums.sum / count;
    vfloat positions = groups->spread * inverse * inverse, shared = sums.with_values * inverse;
    vfloat residuals = sums.squares - sums.sum * sums.sum / count;
    vfloat codes = positions + 2 * shared + residuals;
    vint codes_differ = codes > 0.01F;
    vfloat ratio = scale / codes;
    vfloat free_scale = vfloat_select(codes_differ, ratio * (positions + shared), scale);
    vfloat error = vfloat_select(
        codes_differ, ratio * scale * (positions * residuals - shared * shared), groups->spread);
    codes = vfloat_select(codes_differ, codes, (vfloat){0});

    /* The bias may not be free, so refit the scale to the one allowed. */
    vfloat mean_level = mean_code + fit_bias(groups, free_scale, mean_code);
    scale = (codes * free_scale + count * mean_level * mean) /
            (codes + count * mean_level * mean_level);
    vfloat scale_miss = scale - free_scale, mean_miss = scale * mean_level - mean;
    error += codes * scale_miss * scale_miss + count * mean_miss * mean_miss;

    vint better = (error < best->error) & (scale > groups->covering_scale * 0x1p-8F);
    best->scale = vfloat_select(better, scale, best->scale);
    best->centre = vfloat_select(better, mean_code, best->centre);
    best->error = vfloat_select(better, error, best->error);
}

QP_INLINE void fit_trims(const fit_groups *groups, vfloat low, vfloat high, vfloat stride,
                         int count, fit_guess *best) {
    for (int below = 0; below < count; below++)
        for (int above = 0; above < count; above++) {
            vfloat start = low + stride * (float)below, stop = high - stride * (float)above;
            vfloat scale =
                vfloat_max((stop - start) / groups->top_code, groups->covering_scale * 0x1p-8F);
            fit_improve(groups, scale, (groups->mean - start) / scale, best);
        }
}

/* Long groups have long tails, so close in on their ends from far away. */
QP_INLINE void fit_summary(const fit_groups *groups, fit_guess *best) {
    vfloat stride = (groups->high - groups->low) / 8;
    fit_trims(groups, groups->low, groups->high, stride, 4, best);
    for (int round = 0; round < 3; round++) {
        vfloat low = groups->mean - best->centre * best->scale;
        vfloat high = low + groups->top_code * best->scale;
        stride /= 2;
        fit_trims(groups, low - stride / 2, high + stride / 2, stride, 2, best);
    }
}

/* The first level of the grid above each scale. */
QP_INLINE vint fit_level_above(const fit_groups *groups, const qp_scale_grid *grid, vfloat scale) {
    vint octave = fit_octave(scale, groups->exponent), fraction = (vint)scale & 0x7fffff, level;
    for (int lane = 0; lane < LANES; lane++) {
        int64_t at = qp_min(qp_max(octave[lane], 0), QP_OCTAVES - 1);
        level[lane] = grid->first[at] + (fraction[lane] * grid->count[at] >> 23);
    }
    return level;
}

QP_INLINE vfloat fit_level_scale(const fit_groups *groups, const qp_scale_grid *grid, vint *level) {
    vfloat scale;
    for (int lane = 0; lane < LANES; lane++) {
        int at = (*level)[lane] = (int)qp_min(qp_max((*level)[lane], 1), QP_MAX_LEVELS - 1);
        scale[lane] = (float)qp_times_power_of_two(grid->levels[at], -groups->exponent[lane]);
    }
    return scale;
}

/* Only a subnormal or huge scale changes when it is stored as a float. Round it up: a scale that
 * is too small clips. */
QP_INLINE vfloat fit_float_scale(const fit_groups *groups, qp_dtype dtype, vfloat scale) {
    bool wide = dtype == QP_FLOAT64;
    int least = wide ? DBL_MIN_EXP - DBL_MANT_DIG : FLT_MIN_EXP - FLT_MANT_DIG;
    for (int lane = 0; lane < LANES; lane++) {
        int exponent = groups->exponent[lane];
        double value = scale[lane];
        if (exponent - least < 100)
            value = ldexp(ceil(ldexp(value, exponent - least)), least - exponent);
        double largest = qp_times_power_of_two(wide ? DBL_MAX : FLT_MAX, -exponent);
        scale[lane] = (float)(value < largest ? value : largest * (1 - FLT_EPSILON));
    }
    return scale;
}

static inline void fit_consider(const fit_groups *groups, vfloat scale, vint level, vfloat centre,
                                fit_result *best) {
    vfloat bias = fit_bias(groups, scale, centre), inverse = 1 / scale;
    vfloat error = fit_measure(groups, inverse, groups->mean * inverse - bias).squares;
    error *= scale * scale;
    vint better = error < best->error;
    best->scale = vfloat_select(better, scale, best->scale);
    best->bias = vfloat_select(better, bias, best->bias);
    best->error = vfloat_select(better, error, best->error);
    best->level = (better & level) | (~better & best->level);
}

/* The centre that puts the middle of the range on the middle of the codes. */
QP_INLINE vfloat fit_middle(const fit_groups *groups, vfloat scale) {
    return groups->top_code / 2 + (groups->mean - (groups->low + groups->high) / 2) / scale;
}

static inline fit_result fit_search(fit_groups *groups, const qp_quantize_job *job) {
    const qp_scale_grid *grid = job->grid;
    fit_effort effort = fit_effort_for(job->type.bits, grid);
    fit_limits(groups, job->type, grid);
    fit_prepare(groups);

    vfloat covering = groups->covering_scale;
    fit_guess guess = {covering, fit_middle(groups, covering), vfloat_of(INFINITY)};
    if (groups->length) {
        vfloat trim = covering * effort.first;
        if (groups->is_summary)
            fit_summary(groups, &guess);
        else
            fit_trims(groups, groups->low + trim, groups->high - trim, covering * effort.stride,
                      effort.trims, &guess);
        for (int i = 0; i < effort.refits; i++)
            fit_improve(groups, guess.scale, guess.centre, &guess);
    }

    /* Judge only parameters as they will be stored, and always a scale that clips nothing. */
    fit_result best = {covering, {0}, vfloat_of(INFINITY), {0}};
    vint level = grid ? fit_level_above(groups, grid, covering) : best.level;
    vfloat scale = grid ? fit_level_scale(groups, grid, &level)
                        : fit_float_scale(groups, job->dtype, covering);
    fit_consider(groups, scale, level, fit_middle(groups, scale), &best);
    if (grid) {
        vint below = fit_level_above(groups, grid, guess.scale) - 1;
        for (int i = 0; i < effort.levels; i++) {
            level = below + i;
            scale = fit_level_scale(groups, grid, &level);
            fit_consider(groups, scale, level, guess.centre, &best);
        }
    } else {
        fit_consider(groups, fit_float_scale(groups, job->dtype, guess.scale), level, guess.centre,
                     &best);
    }
    return best;
}

#endif
