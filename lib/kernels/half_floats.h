/* Runs of float16 and bfloat16, to and from float32. The includer defines the vectors. */
#ifndef QP_KERNELS_HALF_FLOATS_H
#define QP_KERNELS_HALF_FLOATS_H

#include "kernels/floats.h"

QP_INLINE void widen_halves(const uint16_t *QP_RESTRICT from, qp_dtype dtype, int count,
                            float *QP_RESTRICT to) {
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

QP_INLINE void narrow_halves(const float *QP_RESTRICT from, qp_dtype dtype, int count,
                             uint16_t *QP_RESTRICT to) {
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
