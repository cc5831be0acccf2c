/* Bins in device memory, updated by atomics. */
#ifndef QP_CUDA_TALLY_H
#define QP_CUDA_TALLY_H

#include "cuda/words.h"

#include "core/jobs.h"

/* So few bins would be fought over, so a thread counts one bin in a chunk of the planes. */
enum { MOST_COUNTED_BITS = 5, COUNTED_CHUNK = 4096 };

typedef struct {
    qp_tally_job job;
    int64_t *bins;
} tally_arguments;

QP_INLINE void clear_bins_thread(const tally_arguments *a, int64_t bin) {
    a->bins[bin] = a->job.initial;
}

QP_INLINE void tally_thread(const tally_arguments *a, int64_t i) {
    const qp_tally_job *job = &a->job;
    int64_t *bin = a->bins + i / job->count * job->bins +
                   (load_code(job->keys, i) ^ key_flips(job->keys.type, false));
    int64_t value = job->values.type.bits ? (int64_t)load_value(job->values, i) : 1;
    if (job->reduction == QP_SUM)
        total_add(bin, value);
    else if (job->reduction == QP_MIN)
        total_min(bin, value);
    else
        total_max(bin, value);
}

QP_INLINE int64_t counted_bins(const qp_tally_job *job) {
    return qp_min(job->bins, INT64_C(1) << job->keys.type.bits);
}

QP_INLINE void count_bin_thread(const tally_arguments *a, int64_t thread) {
    const qp_tally_job *job = &a->job;
    int64_t bin = thread % counted_bins(job), first = thread / counted_bins(job) * COUNTED_CHUNK,
            count = 0;
    uint64_t code = (uint64_t)bin ^ key_flips(job->keys.type, false);
    for (int64_t i = first; i < qp_min(first + COUNTED_CHUNK, job->count); i += WORD_BITS) {
        uint32_t matches = first_bits(job->count - i);
        for (int p = 0; p < job->keys.type.bits; p++)
            matches &= load_bits(job->keys, p, i) ^ ((uint32_t)(code >> p & 1) - 1);
        count += __builtin_popcount(matches);
    }
    total_add(a->bins + bin, count);
}

#endif
