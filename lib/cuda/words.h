/* Planes as words of 32 elements, the first in the top bit. Reads go up to a word past either end
 * of a run, which QP_STORAGE_MARGIN allows. Planes that are written start on a word. */
#ifndef QP_CUDA_WORDS_H
#define QP_CUDA_WORDS_H

#include "cuda/lane.h"

#include "kernels/codes.h"

enum { WORD_BITS = 32 };

QP_INLINE uint32_t load_bits(qp_planes planes, int p, int64_t first) {
    const uint8_t *plane = plane_at(planes, p);
    int64_t skew = (int64_t)((uintptr_t)plane % 4), at = planes.offset + first + 8 * skew;
    const uint32_t *words = (const uint32_t *)(plane - skew) + (at >> 5);
    int shift = (int)(at & 31);
    uint32_t bits = __builtin_bswap32(words[0]);
    return shift ? bits << shift | __builtin_bswap32(words[1]) >> (32 - shift) : bits;
}

/* The top `count` bits, of any number. */
QP_INLINE uint32_t first_bits(int64_t count) {
    return count <= 0 ? 0 : UINT32_MAX << (32 - qp_min(count, 32));
}

/* A word of an output: its first element, which may lie before the run, and those that are in it.
 */
typedef struct {
    int64_t first;
    uint32_t mask;
} owned_word;

QP_INLINE int64_t words_of(qp_planes planes, int64_t count) {
    return count ? qp_divide_up((planes.offset & 31) + count, WORD_BITS) : 0;
}

QP_INLINE owned_word word_number(qp_planes planes, int64_t count, int64_t number) {
    int64_t first = number * WORD_BITS - (planes.offset & 31);
    return (owned_word){first, first_bits(count - first) & ~first_bits(-first)};
}

QP_INLINE bool has_lane(owned_word own, int lane) {
    return own.mask << lane >> 31;
}

QP_INLINE uint32_t *word_address(qp_planes planes, int p, int64_t first) {
    return (uint32_t *)plane_at(planes, p) + ((planes.offset + first) >> 5);
}

/* Other threads may be writing the rest of the word. */
QP_INLINE void store_bits(qp_planes planes, int p, owned_word own, uint32_t bits) {
    uint32_t *target = word_address(planes, p, own.first);
    if (own.mask == UINT32_MAX) {
        *target = __builtin_bswap32(bits);
        return;
    }
    if (~bits & own.mask)
        atomic_and(target, __builtin_bswap32(bits | ~own.mask));
    if (bits & own.mask)
        atomic_or(target, __builtin_bswap32(bits & own.mask));
}

/* The top `count` bits, to any place. */
QP_INLINE void store_run(qp_planes planes, int p, int64_t first, int count, uint32_t bits) {
    int lane = (int)((planes.offset + first) & 31);
    uint32_t mask = first_bits(count);
    store_bits(planes, p, (owned_word){first - lane, mask >> lane}, bits >> lane);
    if (lane + count > WORD_BITS)
        store_bits(planes, p, (owned_word){first - lane + WORD_BITS, mask << (WORD_BITS - lane)},
                   bits << (WORD_BITS - lane));
}

QP_INLINE void store_code(qp_planes planes, int64_t index, qp_wide code) {
    int lane = (int)((planes.offset + index) & 31);
    owned_word own = {index - lane, 0x80000000U >> lane};
    for (int p = 0; p < planes.type.bits; p++)
        store_bits(planes, p, own, 0U - (uint32_t)(code >> p & 1));
}

QP_INLINE qp_wide load_value(qp_planes planes, int64_t index) {
    return value_of_code(load_code(planes, index), planes.type);
}

/* Among `count` elements, in the words that start `step` elements apart. */
QP_INLINE int64_t count_ones_by(qp_planes planes, int p, int64_t first, int64_t count,
                                int64_t step) {
    int64_t ones = 0;
    for (int64_t i = 0; i < count; i += step)
        ones += __builtin_popcount(load_bits(planes, p, first + i) & first_bits(count - i));
    return ones;
}

QP_INLINE int64_t count_ones_in(qp_planes planes, int p, int64_t first, int64_t count) {
    return count_ones_by(planes, p, first, count, WORD_BITS);
}

#endif
