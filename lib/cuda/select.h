/* The elements that a mask picks, found through a running count of its chunks. */
#ifndef QP_CUDA_SELECT_H
#define QP_CUDA_SELECT_H

#include "cuda/words.h"

#include "core/jobs.h"

enum { MASK_CHUNK = 256 };

typedef struct {
    qp_select_job job;
    int64_t chunks;
    int64_t *before; /* the chosen elements before each chunk */
} select_arguments;

QP_INLINE void count_mask_thread(const select_arguments *a, int64_t chunk) {
    int64_t first = chunk * MASK_CHUNK;
    a->before[chunk] =
        count_ones_in(a->job.mask, 0, first, qp_min(MASK_CHUNK, a->job.count - first));
}

QP_INLINE uint64_t chosen_element(const select_arguments *a, int64_t rank) {
    int64_t chunk = 0;
    for (int64_t end = a->chunks; end - chunk > 1;) {
        int64_t middle = chunk + (end - chunk) / 2;
        *(a->before[middle] <= rank ? &chunk : &end) = middle;
    }
    int64_t place = chunk * MASK_CHUNK;
    int later = (int)(rank - a->before[chunk]);
    uint32_t bits = load_bits(a->job.mask, 0, place);
    for (; __builtin_popcount(bits) <= later; bits = load_bits(a->job.mask, 0, place += WORD_BITS))
        later -= __builtin_popcount(bits);
    for (int half = WORD_BITS / 2; half; half /= 2) {
        int ones = __builtin_popcount(bits >> (WORD_BITS - half));
        if (ones <= later) {
            later -= ones;
            bits <<= half;
            place += half;
        }
    }
    return a->job.selection == QP_LOCATE ? (uint64_t)place : load_code(a->job.all, place);
}

QP_INLINE uint64_t deposited_element(const select_arguments *a, int64_t i) {
    if (!load_code(a->job.mask, i))
        return load_code(a->job.all, i);
    int64_t within = i % MASK_CHUNK;
    return load_code(a->job.chosen,
                     a->before[i / MASK_CHUNK] + count_ones_in(a->job.mask, 0, i - within, within));
}

#endif
