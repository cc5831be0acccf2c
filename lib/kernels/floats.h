/* Single floats. Narrowing rounds to nearest, ties to even, and takes values that are already
 * within the type's range. */
#ifndef QP_KERNELS_FLOATS_H
#define QP_KERNELS_FLOATS_H

#include "core/common.h"

#include <float.h>

QP_INLINE double double_from_bits(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

QP_INLINE uint64_t bits_of_double(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

QP_INLINE uint32_t bits_of_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

QP_INLINE float float_of_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

QP_INLINE float largest_float(qp_dtype dtype) {
    return dtype == QP_FLOAT16 ? 0x1.ffcp15F : dtype == QP_BFLOAT16 ? 0x1.fep127F : FLT_MAX;
}

QP_INLINE float widen_float16(uint16_t half) {
    /* The product corrects the exponent's bias, for subnormals too. */
    uint32_t magnitude = bits_of_float(float_of_bits((half & 0x7fffU) << 13) * 0x1p112F);
    uint32_t not_finite = (half & 0x7c00) == 0x7c00 ? 0x7f800000 : 0;
    return float_of_bits(magnitude | not_finite | (half & 0x8000U) << 16);
}

QP_INLINE uint16_t narrow_float16(float value) {
    uint32_t bits = bits_of_float(value), magnitude = bits & 0x7fffffff;
    /* Beside 0.5, a float32 has the spacing of float16's subnormals. */
    uint32_t subnormal = bits_of_float(float_of_bits(magnitude) + 0.5F) - bits_of_float(0.5F);
    uint32_t normal = (magnitude - (112U << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    uint32_t is_subnormal = -(uint32_t)(magnitude < bits_of_float(0x1p-14F));
    uint32_t half = (subnormal & is_subnormal) | (normal & ~is_subnormal);
    return (magnitude > 0x7f800000 ? 0x7e00 : half) | (bits >> 16 & 0x8000);
}

QP_INLINE uint16_t narrow_bfloat16(float value) {
    uint32_t bits = bits_of_float(value);
    return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

QP_INLINE double clamp_magnitude(double value, double limit) {
    return value > limit ? limit : value < -limit ? -limit : value;
}

#endif
