/* The codes of values that need no rounding. It compares bit patterns, whatever the float. */
#ifndef QP_KERNELS_EXACT_H
#define QP_KERNELS_EXACT_H

#include "core/quantize_job.h"
#include "kernels/elements.h"

enum { SLOT_BITS = 11, SLOTS = 1 << SLOT_BITS };

/* A set with a hash table over it. Slots hold a position in the set, plus one. */
typedef struct {
    qp_value_set set;
    uint16_t slots[SLOTS];
} indexed_set;

QP_INLINE size_t first_slot(uint64_t pattern) {
    return pattern * UINT64_C(0x9e3779b97f4a7c15) >> (64 - SLOT_BITS);
}

QP_INLINE size_t find_slot(const indexed_set *indexed, uint64_t pattern) {
    size_t at = first_slot(pattern);
    while (indexed->slots[at] && indexed->set.patterns[indexed->slots[at] - 1] != pattern)
        at = (at + 1) % SLOTS;
    return at;
}

QP_STATIC void index_set(indexed_set *indexed, const qp_value_set *values) {
    *indexed = (indexed_set){.set = *values};
    for (int i = 0; i < values->count; i++)
        indexed->slots[find_slot(indexed, values->patterns[i])] = i + 1;
}

/* -1 for a pattern that the set lacks. */
QP_INLINE int code_in_set(const indexed_set *indexed, uint64_t pattern) {
    int position = indexed->slots[find_slot(indexed, pattern)];
    return position ? indexed->set.codes[position - 1] : -1;
}

QP_INLINE uint64_t without_sign(uint64_t pattern, size_t size) {
    return pattern & ~(UINT64_C(1) << (8 * size - 1));
}

QP_INLINE uint8_t sign_code(uint64_t pattern, size_t size) {
    uint64_t magnitude = without_sign(pattern, size);
    return !magnitude ? 1 : pattern != magnitude ? 0 : 2;
}

QP_INLINE bool is_finite_magnitude(uint64_t magnitude, qp_dtype dtype) {
    return magnitude < (dtype == QP_FLOAT16    ? 0x7c00
                        : dtype == QP_BFLOAT16 ? 0x7f80
                        : dtype == QP_FLOAT32  ? 0x7f800000
                                               : UINT64_C(0x7ff) << 52);
}

#endif
