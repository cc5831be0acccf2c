/* Single elements of plain arrays. */
#ifndef QP_KERNELS_ELEMENTS_H
#define QP_KERNELS_ELEMENTS_H

#include "kernels/floats.h"

/* Calls `body` with a last argument of 1, 2, 4 or 8 that the compiler knows. */
#define WITH_CONSTANT_SIZE(size, body, ...)                                                        \
    switch (size) {                                                                                \
    case 1: body(__VA_ARGS__, 1); break;                                                           \
    case 2: body(__VA_ARGS__, 2); break;                                                           \
    case 4: body(__VA_ARGS__, 4); break;                                                           \
    default: body(__VA_ARGS__, 8);                                                                 \
    }

/* The bits of element i, for integers and floats alike. */
typedef uint16_t __attribute__((may_alias)) any16;
typedef uint32_t __attribute__((may_alias)) any32;
typedef uint64_t __attribute__((may_alias)) any64;

QP_INLINE uint64_t load_element(const void *elements, int64_t i, size_t size) {
    return size == 1   ? ((const uint8_t *)elements)[i]
           : size == 2 ? ((const any16 *)elements)[i]
           : size == 4 ? ((const any32 *)elements)[i]
                       : ((const any64 *)elements)[i];
}

QP_INLINE void store_element(void *elements, int64_t i, size_t size, uint64_t value) {
    if (size == 1)
        ((uint8_t *)elements)[i] = value;
    else if (size == 2)
        ((any16 *)elements)[i] = value;
    else if (size == 4)
        ((any32 *)elements)[i] = value;
    else
        ((any64 *)elements)[i] = value;
}

QP_INLINE double load_float(const void *elements, int64_t i, qp_dtype dtype) {
    switch (dtype) {
    case QP_FLOAT64: return ((const double *)elements)[i];
    case QP_FLOAT32: return ((const float *)elements)[i];
    case QP_FLOAT16: return widen_float16(((const uint16_t *)elements)[i]);
    default: return float_of_bits((uint32_t)((const uint16_t *)elements)[i] << 16);
    }
}

#endif
