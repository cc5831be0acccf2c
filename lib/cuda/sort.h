/* Sorts all lines at once, by stable passes over 64-bit keys: the last elements of a key first, and
 * the number of the line last. */
#ifndef QP_CUDA_SORT_H
#define QP_CUDA_SORT_H

#include "cuda/words.h"

#include "core/jobs.h"

typedef struct {
    qp_sort_job job;
    uint64_t *keys, *order;
    int64_t first, count; /* the elements in this pass's key; with none, it is the line */
    bool has_order, writes_indices;
} sort_arguments;

QP_INLINE void sort_keys_thread(const sort_arguments *a, int64_t i) {
    const qp_sort_job *job = &a->job;
    if (!a->has_order)
        a->order[i] = (uint64_t)i;
    int64_t entry = (int64_t)a->order[i];
    uint64_t key = a->count ? 0 : (uint64_t)(entry / job->lines.length);
    for (int64_t at = a->first; at < a->first + a->count; at++)
        key = key << (job->in.type.bits - 1) << 1 |
              (load_code(job->in, entry * job->lines.inner + at) ^
               key_flips(job->in.type, job->descending));
    a->keys[i] = key;
}

QP_INLINE uint64_t sorted_element(const sort_arguments *a, int64_t i) {
    const qp_sort_job *job = &a->job;
    int64_t start = i / job->keep * job->lines.length,
            entry = (int64_t)a->order[start + i % job->keep];
    return a->writes_indices ? (uint64_t)(entry - start) : load_code(job->in, entry);
}

#endif
