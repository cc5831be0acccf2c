/* What the loops over short and long groups share. */
#ifndef QP_CPU_FITTING_H
#define QP_CPU_FITTING_H

#include "cpu/cpu.h"
#include "cpu/group_walk.h"
#include "kernels/fit.h"
#include "kernels/half_floats.h"

/* The power of two that brings float64 values within float32's range. */
QP_INLINE int float64_exponent(const double *values, int count, double offset) {
    int64_t largest = 1;
    for (int i = 0; i < count; i++) {
        double shifted = values[i] - offset;
        largest = qp_max(largest, (int64_t)load_element(&shifted, 0, 8) & INT64_MAX);
    }
    return (int)(largest >> (DBL_MANT_DIG - 1)) - (DBL_MAX_EXP - 1);
}

/* Values less the offset, as floats. Those from float64 are divided by 2^exponent. */
QP_INLINE void load_floats(const qp_quantize_job *job, const void *values, int count, int exponent,
                           float *restrict out) {
    if (job->dtype == QP_FLOAT64) {
        double factor = qp_times_power_of_two(1, -exponent), offset = job->offset;
        for (int i = 0; i < count; i++)
            out[i] = (float)((((const double *)values)[i] - offset) * factor);
        return;
    }
    if (job->dtype == QP_FLOAT32)
        memcpy(out, values, count * sizeof *out);
    else
        widen_halves(values, job->dtype, count, out);
    float offset = (float)job->offset;
    for (int i = 0; offset != 0 && i < count; i++)
        out[i] -= offset;
}

/* The running range of some vectors, and whether a zero, NaN or infinity was among them. */
typedef struct {
    vfloat low, high, least_magnitude, poison;
} value_range;

QP_INLINE value_range range_start(void) {
    return (value_range){vfloat_of(FLT_MAX), vfloat_of(-FLT_MAX), vfloat_of(FLT_MAX), {0}};
}

QP_INLINE void range_add(value_range *range, vfloat values) {
    range->low = vfloat_min(values, range->low);
    range->high = vfloat_max(values, range->high);
    range->least_magnitude = vfloat_min((vfloat)((vint)values & INT32_MAX), range->least_magnitude);
    range->poison = (vfloat)((vint)range->poison | (vint)(values * 0));
}

QP_INLINE bool range_is_finite(const value_range *range) {
    return !vint_any((vint)range->poison & INT32_MAX);
}

/* Sets the groups' range, and returns the factor that their values need. */
QP_INLINE vfloat set_range(fit_groups *groups, const value_range *range, vint loaded_exponent) {
    vfloat factor;
    groups->exponent =
        loaded_exponent + fit_exponent(vfloat_max(range->high, -range->low), &factor);
    groups->low = range->low * factor;
    groups->high = range->high * factor;
    groups->has_zero = range->least_magnitude == 0;
    groups->has_heavy_value = (vint){0};
    return factor;
}

/* What to subtract from a code counted from zero. */
QP_INLINE int code_origin(qp_code_type type) {
    return type.is_signed ? 1 << (type.bits - 1) : 0;
}

QP_INLINE void store_float(const qp_floats *floats, int64_t at, double value) {
    if (floats->dtype == QP_FLOAT64)
        ((double *)floats->data)[at] = value;
    else if (floats->dtype == QP_FLOAT32)
        ((float *)floats->data)[at] = (float)value;
}

QP_INLINE void store_float_parameters(const qp_quantize_job *job, const fit_groups *groups,
                                      const fit_result *fit, int lane, int64_t group) {
    double scale = qp_times_power_of_two(fit->scale[lane], groups->exponent[lane]);
    store_float(&job->out->params[QP_SCALE].array, group, groups->is_zero[lane] ? 0 : scale);
    store_float(&job->out->params[QP_BIAS].array, group, fit->bias[lane]);
}

#endif
