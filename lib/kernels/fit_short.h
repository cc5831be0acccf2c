/* Surveys and fits groups of up to QP_SHORT_GROUP values, which are already in the lanes. */
#ifndef QP_KERNELS_FIT_SHORT_H
#define QP_KERNELS_FIT_SHORT_H

#include "kernels/fit_values.h"

enum { SURVEY_COUNTS = sizeof(qp_survey) / sizeof(int64_t) };

QP_INLINE void count_if(int64_t *total, bool holds) {
    if (holds)
        total_add(total, 1);
}

QP_INLINE void count_scale(qp_survey *survey, qp_dtype dtype, int octave) {
    /* A float64 tensor can need scales that float32 lacks, or holds only coarsely. */
    count_if(&survey->out_of_range,
             octave >= QP_OCTAVES - 1 || (dtype == QP_FLOAT64 && octave < FLT_MANT_DIG));
    total_add(&survey->scales[qp_min(qp_max(octave, 0), QP_OCTAVES - 1)], 1);
}

/* It needs only the groups' range. */
QP_INLINE void survey_lanes(const qp_quantize_job *job, fit_groups *groups, int count,
                            qp_survey *survey) {
    vint is_far = vfloat_max(groups->low, -groups->high) * 4 > groups->high - groups->low;
    fit_limits(groups, job->type, true);
    vfloat least = groups->covering_scale * fit_effort_for(job->type.bits, true).least_scale;
    vint highest = fit_octave(groups->covering_scale, groups->exponent);
    vint lowest = fit_octave(least, groups->exponent);
    for (int lane = 0; lane < count; lane++) {
        count_if(&survey->far_groups, LANE(is_far, lane));
        count_if(&survey->with_zero, LANE(groups->has_zero, lane));
        if (LANE(groups->is_zero, lane))
            continue;
        count_scale(survey, job->dtype, LANE(highest, lane));
        for (int octave = LANE(lowest, lane); octave < LANE(highest, lane); octave++)
            count_scale(survey, job->dtype, octave);
    }
}

QP_INLINE fit_result fit_short_lanes(const qp_quantize_job *job, int64_t first_group, vfloat factor,
                                     fit_groups *groups) {
    for (int i = 0; i < groups->length; i++)
        groups->values[i] *= factor; // NOLINT(clang-analyzer-core.*): the caller loads them all
    for (int lane = 0; job->steady && lane < LANES; lane++) {
        qp_steady_column steady = job->steady[(first_group + lane) % job->groups.shape[1]];
        if (steady.weight > 0) {
            LANE(groups->weights[steady.position], lane) *= steady.weight;
            LANE(groups->has_heavy_value, lane) = -1;
        }
    }
    return fit_search(groups, job);
}

typedef struct {
    vfloat inverse, centre;
    float top_code;
    int origin;
} code_rule;

QP_INLINE code_rule code_rule_of(const qp_quantize_job *job, const fit_groups *groups,
                                 const fit_result *fit) {
    vfloat inverse = 1 / fit->scale;
    return (code_rule){inverse, groups->mean * inverse - fit->bias, groups->top_code,
                       code_origin(job->type)};
}

QP_INLINE vint code_by(code_rule rule, vfloat value) {
    return vint_truncate(fit_code(value * rule.inverse + rule.centre, rule.top_code)) - rule.origin;
}

/* These two are for a job with a grid. */
QP_INLINE vint scale_code_of(const fit_groups *groups, const fit_result *fit) {
    return vint_select(groups->is_zero, (vint){0}, fit->level);
}

QP_INLINE vint bias_code_of(const qp_quantize_job *job, const fit_result *fit) {
    return vint_truncate(fit->bias / -qp_bias_unit(job->type.bits));
}

/* The error on record counts every value once. */
QP_STATIC void measure_unweighted(fit_groups *groups, fit_result *fit) {
    for (int i = 0; i < groups->length; i++) {
        groups->weights[i] = vfloat_min(groups->weights[i], vfloat_of(1));
        groups->values[i] += groups->mean;
    }
    fit_prepare(groups);
    fit->error = fit_error(groups, fit->scale, fit->bias);
}

/* Stores the errors, and any float parameters. It changes the values, so it comes last. */
QP_INLINE void record_short_lanes(const qp_quantize_job *job, int64_t first_group, int count,
                                  fit_groups *groups, fit_result *fit) {
    if (job->steady)
        measure_unweighted(groups, fit);
    vfloat mean = groups->mean;
    for (int lane = 0; job->offset != 0 && lane < count; lane++)
        LANE(mean, lane) +=
            (float)qp_times_power_of_two(job->offset, -LANE(groups->exponent, lane));
    vfloat squared_values = groups->spread + groups->count * mean * mean;
    vfloat squared_error = vfloat_select(groups->is_zero, (vfloat){0}, fit->error);
    for (int lane = 0; lane < count; lane++) {
        job->errors[first_group + lane - job->first_group] = (qp_group_error){
            LANE(squared_error, lane), LANE(squared_values, lane), LANE(groups->exponent, lane)};
        if (!job->grid)
            store_float_parameters(job, groups, fit, lane, first_group + lane);
    }
}

#endif
