/* What every product of floats and packed weights does to its activations and results. */
#ifndef QP_KERNELS_LINEAR_H
#define QP_KERNELS_LINEAR_H

#include "kernels/floats.h"

#include <math.h>

/* Rounded to int8, each span of a row has a scale of its own. */
enum { SPAN = 32 };

/* It is not finite if a value is not. */
QP_INLINE float activation_scale(const float *values, int count) {
    int32_t greatest = 0;
    for (int i = 0; i < count; i++) {
        int32_t magnitude = (int32_t)(bits_of_float(values[i]) & INT32_MAX);
        greatest = magnitude > greatest ? magnitude : greatest;
    }
    return float_of_bits((uint32_t)greatest) / INT8_MAX;
}

/* A whole number from -127 to 127, even where the quotient is NaN. */
QP_INLINE float activation_code(float value, float scale) {
    float code = rintf(value / scale);
    code = code < INT8_MAX ? code : INT8_MAX;
    return code > -INT8_MAX ? code : -INT8_MAX;
}

QP_INLINE void round_activations(float *values, int count) {
    float scale = activation_scale(values, count);
    for (int i = 0; i < count; i++)
        values[i] = activation_code(values[i], scale) * scale;
}

/* A sum may be NaN, or beyond float16, and narrowing expects neither. 2^16 narrows to infinity. */
QP_INLINE float ready_to_narrow(float value, qp_dtype dtype) {
    float limit = dtype == QP_FLOAT16 ? 0x1p16F : INFINITY;
    return value != value ? NAN : value > limit ? limit : value < -limit ? -limit : value;
}

#endif
