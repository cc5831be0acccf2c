/* Searches for the range of codes with the least squared error, by trimming each group's own. */
#ifndef QP_KERNELS_FIT_TRIMS_H
#define QP_KERNELS_FIT_TRIMS_H

#include "kernels/fit_groups.h"

/* A scale, with the fractional code at which the mean lies. */
typedef struct {
    vfloat scale, centre, error;
} fit_guess;

/* How widely to search. Each end of the range is trimmed by TRIMS amounts from `least_trim` to
 * `most_trim`, in units of one code's step. Then `levels` scales near the best are tried. */
typedef struct {
    float least_trim, most_trim;
    int levels;
    float least_scale; /* about the smallest share of the covering scale that wins */
} fit_effort;

enum { TRIMS = 4, MAX_SCREENED_BITS = 6 };

QP_INLINE fit_effort fit_effort_for(int bits, bool has_grid) {
    switch (qp_min(bits, has_grid ? 7 : 6)) {
    case 1: return (fit_effort){0.1F, 0.45F, 2, 0.25F};
    case 2: return (fit_effort){0.1F, 0.7F, 2, 0.55F};
    case 3: return (fit_effort){-0.15F, 0.65F, 2, 0.75F};
    case 4: return (fit_effort){-0.75F, 0.45F, 2, 0.88F};
    case 5: return (fit_effort){-0.75F, 0.45F, 2, 0.94F};
    case 6: return (fit_effort){-0.75F, 0.45F, 3, 0.97F};
    /* A grid's levels are too far apart to keep what trimming finds among many codes. */
    default: return (fit_effort){0, 0, 12, 0.99F};
    }
}

/* Rounds the values under a guess, fits the parameters to those codes by least squares, and keeps
 * the better of that and `best`. Sums of residuals stay accurate where sums of codes would not. */
QP_STATIC void fit_improve(const fit_groups *groups, vfloat scale, vfloat centre, fit_guess *best) {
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

/* Screening is the same search, several times as fast, for unweighted values and a free bias.
 * It spreads a group's range over SCREEN_RANGE integers, and holds two values in each lane. */
enum { SCREEN_RANGE = 4096, SCREEN_PADDING = -4 * SCREEN_RANGE };

/* Returns the mean of the integers. Padding always gets code 0, and so adds nothing to a sum. */
QP_INLINE vfloat screen_load(const fit_groups *groups, vfloat unit, vshort *pairs) {
    vfloat middle = (groups->low + groups->high) / 2 - groups->mean, per_unit = 1 / unit;
    vint sum = {0};
    for (int i = 0; 2 * i < groups->length; i++) {
        vint halves[2];
        for (int half = 0; half < 2; half++) {
            vint inside = groups->weights[2 * i + half] > 0;
            vfloat scaled = vfloat_round((groups->values[2 * i + half] - middle) * per_unit);
            vint value = vint_select(inside, vint_truncate(scaled), (vint){0});
            sum += value;
            halves[half] = vint_select(inside, value, (vint){0} + SCREEN_PADDING);
        }
        pairs[i] = vshort_pair(halves[0], halves[1]);
    }
    return vfloat_of_int(sum) / groups->count;
}

/* Under each trim, a value's code is (value - start) * gain / 2^16, rounded down. */
QP_INLINE void screen_trials(float top_code, const fit_effort *effort, int32_t *starts,
                             int32_t *gains) {
    float code_step = SCREEN_RANGE / top_code;
    float stride = (effort->most_trim - effort->least_trim) / (TRIMS - 1);
    for (int trial = 0; trial < TRIMS * TRIMS; trial++) {
        int below = trial / TRIMS, above = trial % TRIMS;
        float low_trim = (effort->least_trim + stride * (float)below) * code_step;
        float high_trim = (effort->least_trim + stride * (float)above) * code_step;
        float step = (SCREEN_RANGE - low_trim - high_trim) / top_code;
        starts[trial] = (int32_t)(low_trim - (SCREEN_RANGE + step) / 2);
        gains[trial] = (int32_t)(0x1p16F / step + 0.5F);
    }
}

QP_INLINE void fit_screen_trims(const fit_groups *groups, const fit_effort *effort,
                                fit_guess *best) {
    vfloat unit = groups->covering_scale * (groups->top_code / SCREEN_RANGE);
    vshort *pairs = groups->pairs, ones = vshort_pair((vint){0} + 1, (vint){0} + 1);
    vfloat mean = screen_load(groups, unit, pairs), share = 1 / groups->count;
    int32_t starts[TRIMS * TRIMS], gains[TRIMS * TRIMS];
    screen_trials(groups->top_code, effort, starts, gains);
    vfloat best_score = {0}, best_slope = vfloat_of(SCREEN_RANGE / groups->top_code);
    for (int trial = 0; trial < TRIMS * TRIMS; trial++) {
        vshort code_sums = {0};
        vint squares = {0}, products = {0};
        for (int i = 0; 2 * i < groups->length; i++) {
            vshort scaled = vshort_multiply_high(vshort_subtract(pairs[i], (int16_t)starts[trial]),
                                                 (int16_t)gains[trial]);
            vshort codes = vshort_clamp(scaled, (int16_t)groups->top_code);
            code_sums += codes;
            squares += vshort_dot_pairs(codes, codes);
            products += vshort_dot_pairs(codes, pairs[i]);
        }
        /* The best line through the codes explains slope * shared of the values' spread. */
        vfloat sum = vfloat_of_int(vshort_dot_pairs(code_sums, ones));
        vfloat shared = vfloat_of_int(products) - sum * mean;
        vfloat spread = vfloat_of_int(squares) - sum * sum * share;
        vfloat slope = shared / spread;
        vint better = (spread > 0.25F) & (slope * shared > best_score);
        best_score = vfloat_select(better, slope * shared, best_score);
        best_slope = vfloat_select(better, slope, best_slope);
        best->centre = vfloat_select(better, sum * share, best->centre);
    }
    best->scale = best_slope * unit;
}

/* Screens the groups whose bias is nearly free, and fits the others under their limits. */
QP_INLINE void fit_short(const fit_groups *groups, qp_code_type type, const fit_effort *effort,
                         fit_guess *best) {
    vint is_free = vint_not(groups->has_zero | groups->has_heavy_value | (groups->low == 0) |
                            (groups->high == 0) | (groups->low == groups->high));
    if (type.is_signed || type.bits > MAX_SCREENED_BITS)
        is_free = (vint){0};
    fit_guess screened = *best;
    if (vint_any(is_free))
        fit_screen_trims(groups, effort, &screened);
    if (vint_any(vint_not(is_free))) {
        vfloat step = groups->covering_scale, trim = step * effort->least_trim;
        fit_trims(groups, groups->low + trim, groups->high - trim,
                  step * ((effort->most_trim - effort->least_trim) / (TRIMS - 1)), TRIMS, best);
        fit_improve(groups, best->scale, best->centre, best);
    }
    best->scale = vfloat_select(is_free, screened.scale, best->scale);
    best->centre = vfloat_select(is_free, screened.centre, best->centre);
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
    fit_improve(groups, best->scale, best->centre, best);
}

#endif
