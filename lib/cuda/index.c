#include "cuda/launch.h"

static int64_t item_count(const qp_index_job *job) {
    return job->lines.outer * job->count * job->lines.inner;
}

qp_status qp_cuda_gather(const qp_index_job *job, qp_error *error) {
    index_arguments a = {.job = *job};
    return PRODUCE(gather, &a, job->items, item_count(job));
}

qp_status qp_cuda_scatter(const qp_index_job *job, qp_error *error) {
    qp_lines lines = job->lines;
    int64_t count = job->per_element ? item_count(job) : job->count;
    SCRATCH(memory);
    sort_buffers pairs;
    QP_TRY(qp_cuda_allocate_pairs(count, &pairs, &memory, error));
    index_arguments a = {*job, count, pairs.keys, pairs.values};
    QP_TRY(LAUNCH(index_keys, &a, count));
    int bits =
        qp_index_type(job->per_element ? lines.outer * lines.length * lines.inner : lines.length)
            .bits;
    QP_TRY(qp_cuda_sort_pairs(&pairs, count, bits, error));
    a = (index_arguments){*job, count, pairs.keys, pairs.values};
    return LAUNCH(scatter, &a, item_count(job));
}
