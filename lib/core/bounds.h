/* Ranges of integers, from which results get their types. */
#ifndef QP_CORE_BOUNDS_H
#define QP_CORE_BOUNDS_H

#include "core/dtype.h"

typedef __int128 qp_wide;

enum {
    QP_SCALAR_BITS = 96,
    /* Exact intermediate results have up to this many planes: a product of two scalars. */
    QP_MAX_PLANES = 200,
    /* A signed product clamped to this width still shows whether it fits any tensor, and its sign.
     */
    QP_CLAMPED_BITS = QP_MAX_BITS + 2
};

/* A bound of this magnitude stands for any larger one. */
#define QP_UNBOUNDED ((qp_wide)1 << 124)

typedef struct qp_bounds {
    qp_wide low, high;
} qp_bounds;

QP_INLINE qp_wide qp_wide_min(qp_wide a, qp_wide b) {
    return a < b ? a : b;
}

QP_INLINE qp_wide qp_wide_max(qp_wide a, qp_wide b) {
    return a > b ? a : b;
}

QP_INLINE qp_bounds qp_bounds_union(qp_bounds a, qp_bounds b) {
    return (qp_bounds){qp_wide_min(a.low, b.low), qp_wide_max(a.high, b.high)};
}

/* The bits of a number that is not negative. */
QP_INLINE int qp_bit_length(qp_wide value) {
    // NOLINTNEXTLINE(clang-analyzer-core.*): it takes a widened number to have only 64 bits
    uint64_t high = (uint64_t)(value >> 64), low = (uint64_t)value;
    return high ? 128 - __builtin_clzll(high) : low ? 64 - __builtin_clzll(low) : 0;
}

QP_INLINE qp_bounds qp_type_bounds(qp_code_type type) {
    int precision = type.bits - type.is_signed;
    qp_wide end = precision < 124 ? (qp_wide)1 << precision : QP_UNBOUNDED + 1;
    return (qp_bounds){type.is_signed ? -end : 0, end - 1};
}

/* The narrowest type, which may be wider than a tensor. */
QP_INLINE qp_code_type qp_bounds_type(qp_bounds bounds) {
    bool is_signed = bounds.low < 0;
    if (bounds.low <= -QP_UNBOUNDED || bounds.high >= QP_UNBOUNDED)
        return (qp_code_type){QP_MAX_PLANES, is_signed};
    int precision = qp_bit_length(qp_wide_max(qp_wide_max(bounds.high, ~bounds.low), 0));
    return (qp_code_type){(int)qp_max(precision + is_signed, 1), is_signed};
}

QP_INLINE qp_code_type qp_type_union(qp_code_type a, qp_code_type b) {
    bool is_signed = a.is_signed || b.is_signed;
    return (qp_code_type){(int)qp_max(a.bits - a.is_signed, b.bits - b.is_signed) + is_signed,
                          is_signed};
}

QP_INLINE bool qp_type_equal(qp_code_type a, qp_code_type b) {
    return a.bits == b.bits && a.is_signed == b.is_signed;
}

/* The type that holds an index below `length`. */
QP_INLINE qp_code_type qp_index_type(int64_t length) {
    return qp_bounds_type((qp_bounds){0, qp_max(length - 1, 0)});
}

/* The type that holds a sum of `count` values of a type. */
QP_INLINE qp_code_type qp_sum_type(qp_code_type type, int64_t count) {
    return (qp_code_type){type.bits + qp_bit_length(qp_max(count - 1, 0)), type.is_signed};
}

/* These stop at QP_UNBOUNDED. */
qp_bounds qp_bounds_product(qp_bounds a, qp_bounds b);
/* The exponents are not negative. */
qp_bounds qp_bounds_power(qp_bounds base, qp_bounds exponent);

#endif
