/* What short and long groups share: reading their values, and storing their parameters.
 *
 * The includer defines the vectors, and total_add, total_min and total_max, which update an int64_t
 * that several threads share. */
#ifndef QP_KERNELS_FIT_VALUES_H
#define QP_KERNELS_FIT_VALUES_H

#include "kernels/elements.h"
#include "kernels/fit.h"
#include "kernels/half_floats.h"

/* The power of two that brings float64 values within float32's range. */
QP_INLINE int float64_exponent(const double *values, int count, double offset) {
    int64_t largest = 1;
    for (int i = 0; i < count; i++)
        largest = qp_max(largest, (int64_t)bits_of_double(values[i] - offset) & INT64_MAX);
    return (int)(largest >> (DBL_MANT_DIG - 1)) - (DBL_MAX_EXP - 1);
}

/* Values less the offset, as floats. Those from float64 are divided by 2^exponent. */
QP_INLINE void load_floats(const qp_quantize_job *job, const void *values, int count, int exponent,
                           float *QP_RESTRICT out) {
    if (job->dtype == QP_FLOAT64) {
        double factor = qp_times_power_of_two(1, -exponent), offset = job->offset;
        for (int i = 0; i < count; i++)
            out[i] = (float)((((const double *)values)[i] - offset) * factor);
        return;
    }
    float offset = (float)job->offset;
    if (job->dtype == QP_FLOAT32) {
        for (int i = 0; i < count; i++)
            out[i] = ((const float *)values)[i] - offset;
        return;
    }
    widen_halves((const uint16_t *)values, job->dtype, count, out);
    for (int i = 0; offset != 0 && i < count; i++)
        out[i] -= offset;
}

/* The running range of some vectors, and whether a zero, NaN or infinity was among them. */
typedef struct {
    vfloat low, high, least_magnitude, poison;
} value_range;

QP_INLINE value_range range_start(void) {
    return (value_range){vfloat_of(FLT_MAX), vfloat_of(-FLT_MAX), vfloat_of(FLT_MAX), vfloat_of(0)};
}

QP_INLINE void range_add(value_range *range, vfloat values) {
    range->low = vfloat_min(values, range->low);
    range->high = vfloat_max(values, range->high);
    range->least_magnitude =
        vfloat_min(vfloat_of_bits(vint_of_bits(values) & INT32_MAX), range->least_magnitude);
    range->poison = vfloat_of_bits(vint_of_bits(range->poison) | vint_of_bits(values * 0));
}

QP_INLINE bool range_is_finite(const value_range *range) {
    return !vint_any(vint_of_bits(range->poison) & INT32_MAX);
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

QP_INLINE void store_float(const qp_quantize_job *job, void *floats, int64_t at, double value) {
    if (floats && job->dtype == QP_FLOAT64)
        ((double *)floats)[at] = value;
    else if (floats)
        ((float *)floats)[at] = (float)value;
}

QP_INLINE void store_float_parameters(const qp_quantize_job *job, const fit_groups *groups,
                                      const fit_result *fit, int lane, int64_t group) {
    double scale = qp_times_power_of_two(LANE(fit->scale, lane), LANE(groups->exponent, lane));
    store_float(job, job->scales, group, LANE(groups->is_zero, lane) ? 0 : scale);
    store_float(job, job->biases, group, LANE(fit->bias, lane));
}

#endif
