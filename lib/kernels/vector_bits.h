/* Gathers the bits of a word that a mask picks into its low end, and scatters them back. */
#ifndef QP_KERNELS_VECTOR_BITS_H
#define QP_KERNELS_VECTOR_BITS_H

#include "core/common.h"

#ifdef __BMI2__
#include <immintrin.h>

typedef struct {
    uint64_t mask;
} bit_picker;

QP_INLINE bit_picker picker_of(uint64_t mask) {
    return (bit_picker){mask};
}

QP_INLINE uint64_t pick_bits(const bit_picker *picker, uint64_t bits) {
    return _pext_u64(bits, picker->mask);
}

QP_INLINE uint64_t place_bits(const bit_picker *picker, uint64_t bits) {
    return _pdep_u64(bits, picker->mask);
}
#else
/* A bit moves down by the number of gaps below it, one binary digit of that number a round. */
typedef struct {
    uint64_t mask, moving[6];
} bit_picker;

QP_INLINE bit_picker picker_of(uint64_t mask) {
    bit_picker picker = {.mask = mask};
    uint64_t gaps = ~mask << 1;
    for (int round = 0; round < 6; round++) {
        uint64_t odd = gaps;
        for (int reach = 1; reach < 64; reach *= 2)
            odd ^= odd << reach;
        uint64_t moving = picker.moving[round] = odd & mask;
        mask = (mask ^ moving) | moving >> (1 << round);
        gaps &= ~odd;
    }
    return picker;
}

QP_INLINE uint64_t pick_bits(const bit_picker *picker, uint64_t bits) {
    bits &= picker->mask;
    for (int round = 0; round < 6; round++) {
        uint64_t moving = bits & picker->moving[round];
        bits = (bits ^ moving) | moving >> (1 << round);
    }
    return bits;
}

QP_INLINE uint64_t place_bits(const bit_picker *picker, uint64_t bits) {
    for (int round = 5; round >= 0; round--)
        bits ^= (bits ^ bits << (1 << round)) & picker->moving[round];
    return bits & picker->mask;
}
#endif

#endif
