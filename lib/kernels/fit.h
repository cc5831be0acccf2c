/* Chooses each group's scale and bias from those that can be stored. */
#ifndef QP_KERNELS_FIT_H
#define QP_KERNELS_FIT_H

#include "kernels/fit_trims.h"

/* Parameters that can be stored exactly. `level` is the scale's place in the grid, if any. */
typedef struct fit_result {
    vfloat scale, bias, error;
    vint level;
} fit_result;

/* The first level of the grid above each scale. */
QP_INLINE vint fit_level_above(const fit_groups *groups, const qp_scale_grid *grid, vfloat scale) {
    vint octave = fit_octave(scale, groups->exponent), fraction = vint_of_bits(scale) & 0x7fffff,
         level;
    for (int lane = 0; lane < LANES; lane++) {
        int64_t at = qp_min(qp_max(LANE(octave, lane), 0), QP_OCTAVES - 1);
        LANE(level, lane) = grid->first[at] + (LANE(fraction, lane) * grid->count[at] >> 23);
    }
    return level;
}

QP_INLINE vfloat fit_level_scale(const fit_groups *groups, const qp_scale_grid *grid, vint *level) {
    vfloat scale;
    for (int lane = 0; lane < LANES; lane++) {
        int at = LANE(*level, lane) = (int)qp_min(qp_max(LANE(*level, lane), 1), QP_MAX_LEVELS - 1);
        LANE(scale, lane) =
            (float)qp_times_power_of_two(grid->levels[at], -LANE(groups->exponent, lane));
    }
    return scale;
}

/* Only a subnormal or huge scale changes when it is stored as a float. Round it up: a scale that
 * is too small clips. */
QP_INLINE vfloat fit_float_scale(const fit_groups *groups, qp_dtype dtype, vfloat scale) {
    bool wide = dtype == QP_FLOAT64;
    int least = wide ? DBL_MIN_EXP - DBL_MANT_DIG : FLT_MIN_EXP - FLT_MANT_DIG;
    for (int lane = 0; lane < LANES; lane++) {
        int exponent = LANE(groups->exponent, lane);
        double value = LANE(scale, lane);
        if (exponent - least < 100)
            value = ldexp(ceil(ldexp(value, exponent - least)), least - exponent);
        double largest = qp_times_power_of_two(wide ? DBL_MAX : FLT_MAX, -exponent);
        LANE(scale, lane) = (float)(value < largest ? value : largest * (1 - FLT_EPSILON));
    }
    return scale;
}

QP_INLINE vfloat fit_error(const fit_groups *groups, vfloat scale, vfloat bias) {
    vfloat inverse = 1 / scale;
    return fit_measure(groups, inverse, groups->mean * inverse - bias).squares * (scale * scale);
}

QP_STATIC void fit_consider(const fit_groups *groups, vfloat scale, vint level, vfloat centre,
                            fit_result *best) {
    vfloat bias = fit_bias(groups, scale, centre), error = fit_error(groups, scale, bias);
    /* Beside a gap in the grid, a level can be so far off that its error cannot be measured. */
    vfloat ratio = scale / groups->covering_scale;
    vint better = (error < best->error) & (ratio < 4) & (ratio > 0x1p-8F);
    best->scale = vfloat_select(better, scale, best->scale);
    best->bias = vfloat_select(better, bias, best->bias);
    best->error = vfloat_select(better, error, best->error);
    best->level = vint_select(better, level, best->level);
}

/* The centre that puts the middle of the range on the middle of the codes. */
QP_INLINE vfloat fit_middle(const fit_groups *groups, vfloat scale) {
    return groups->top_code / 2 + (groups->mean - (groups->low + groups->high) / 2) / scale;
}

QP_STATIC fit_result fit_search(fit_groups *groups, const qp_quantize_job *job) {
    const qp_scale_grid *grid = job->grid;
    fit_effort effort = fit_effort_for(job->type.bits, grid);
    fit_limits(groups, job->type, grid);
    fit_prepare(groups);

    vfloat covering = groups->covering_scale;
    fit_guess guess = {covering, fit_middle(groups, covering), vfloat_of(INFINITY)};
    if (groups->is_summary && groups->length)
        fit_summary(groups, &guess);
    else if (groups->length && effort.most_trim > 0)
        fit_short(groups, job->type, &effort, &guess);

    /* Judge only parameters as they will be stored, and always a scale that clips nothing. */
    fit_result best = {.scale = covering, .error = vfloat_of(INFINITY)};
    vint level = grid ? fit_level_above(groups, grid, covering) : best.level;
    vfloat scale = grid ? fit_level_scale(groups, grid, &level)
                        : fit_float_scale(groups, job->dtype, covering);
    groups->covering_scale = scale;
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
