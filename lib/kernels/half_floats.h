/* Runs of float16 and bfloat16, to and from float32. Narrowing rounds to nearest, ties to even,
 * and takes values that are already within the type's range. */
#ifndef QP_KERNELS_HALF_FLOATS_H
#define QP_KERNELS_HALF_FLOATS_H

#include "kernels/vector.h"

#include <float.h>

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

QP_INLINE void widen_halves(const uint16_t *restrict from, qp_dtype dtype, int count,
                            float *restrict to) {
    int i = 0;
    if (dtype == QP_BFLOAT16)
        for (; i < count; i++)
            to[i] = float_of_bits((uint32_t)from[i] << 16);
#ifdef VECTOR_HAS_FLOAT16
    for (; i + LANES <= count; i += LANES)
        vbyte_store(to + i, (vbyte)vfloat_load_float16(from + i));
#endif
    for (; i < count; i++)
        to[i] = widen_float16(from[i]);
}

QP_INLINE void narrow_halves(const float *restrict from, qp_dtype dtype, int count,
                             uint16_t *restrict to) {
    int i = 0;
    if (dtype == QP_BFLOAT16)
        for (; i < count; i++)
            to[i] = narrow_bfloat16(from[i]);
#ifdef VECTOR_HAS_FLOAT16
    for (; i + LANES <= count; i += LANES)
        vfloat_store_float16(to + i, vfloat_load(from + i));
#endif
    for (; i < count; i++)
        to[i] = narrow_float16(from[i]);
}

#endif
