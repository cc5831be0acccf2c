/* Single elements of planes. */
#ifndef QP_KERNELS_CODES_H
#define QP_KERNELS_CODES_H

#include "core/bounds.h"
#include "core/planes.h"

QP_INLINE uint8_t *plane_at(qp_planes planes, int p) {
    return planes.base + p * planes.stride;
}

/* One element's planes, without extending its sign. */
QP_INLINE uint64_t load_code(qp_planes planes, int64_t index) {
    int64_t at = planes.offset + index;
    uint64_t code = 0;
    for (int p = planes.type.bits - 1; p >= 0; p--)
        code = code << 1 | (plane_at(planes, p)[at >> 3] >> (~at & 7) & 1);
    return code;
}

QP_INLINE qp_wide value_of_code(uint64_t code, qp_code_type type) {
    int spare = 64 - type.bits;
    return type.is_signed ? (qp_wide)((int64_t)(code << spare) >> spare) : (qp_wide)code;
}

/* Codes XOR this are unsigned keys in the order of their values, or in the opposite order. */
QP_INLINE uint64_t key_flips(qp_code_type type, bool reversed) {
    return (reversed ? UINT64_MAX >> (64 - type.bits) : 0) ^ (uint64_t)type.is_signed
                                                                 << (type.bits - 1);
}

#endif
