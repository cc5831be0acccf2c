/* Gather and scatter. A scatter sorts its indices first, to find the last of each. */
#ifndef QP_CUDA_INDEX_H
#define QP_CUDA_INDEX_H

#include "cuda/words.h"

#include "core/jobs.h"

typedef struct {
    qp_index_job job;
    int64_t index_count;
    uint64_t *keys, *order;
} index_arguments;

QP_INLINE int64_t table_place(const qp_index_job *job, int64_t item) {
    int64_t inner = job->lines.inner, entry = item / inner;
    uint64_t index = load_code(job->indices, job->per_element ? item : entry % job->count);
    return (entry / job->count * job->lines.length + (int64_t)index) * inner + item % inner;
}

QP_INLINE uint64_t gather_element(const index_arguments *a, int64_t item) {
    return load_code(a->job.table, table_place(&a->job, item));
}

QP_INLINE void index_keys_thread(const index_arguments *a, int64_t i) {
    a->keys[i] =
        a->job.per_element ? (uint64_t)table_place(&a->job, i) : load_code(a->job.indices, i);
    a->order[i] = (uint64_t)i;
}

QP_INLINE void scatter_thread(const index_arguments *a, int64_t thread) {
    const qp_index_job *job = &a->job;
    int64_t inner = job->per_element ? 1 : job->lines.inner,
            sorted = thread / inner % a->index_count;
    if (sorted + 1 < a->index_count && a->keys[sorted] == a->keys[sorted + 1])
        return;
    int64_t item = thread + ((int64_t)a->order[sorted] - sorted) * inner;
    store_code(job->table, table_place(job, item), load_code(job->items, item));
}

#endif
