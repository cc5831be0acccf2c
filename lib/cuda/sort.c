#include "cuda/launch.h"

static qp_status sort_pass(sort_arguments *a, sort_buffers *pairs, int bits, qp_error *error) {
    int64_t count = a->job.lines.outer * a->job.lines.length;
    QP_TRY(LAUNCH(sort_keys, a, count));
    QP_TRY(qp_cuda_sort_pairs(pairs, count, bits, error));
    a->keys = pairs->keys;
    a->order = pairs->values;
    a->has_order = true;
    return QP_OK;
}

qp_status qp_cuda_sort(const qp_sort_job *job, qp_error *error) {
    qp_lines lines = job->lines;
    SCRATCH(memory);
    sort_buffers pairs;
    QP_TRY(qp_cuda_allocate_pairs(lines.outer * lines.length, &pairs, &memory, error));
    sort_arguments a = {*job, pairs.keys, pairs.values, .first = lines.inner};
    while (a.first) {
        a.count = qp_min(64 / job->in.type.bits, a.first);
        a.first -= a.count;
        QP_TRY(sort_pass(&a, &pairs, (int)a.count * job->in.type.bits, error));
    }
    a.count = 0;
    if (lines.outer > 1)
        QP_TRY(sort_pass(&a, &pairs, qp_index_type(lines.outer).bits, error));
    if (job->values.type.bits)
        QP_TRY(PRODUCE(sorted, &a, job->values, lines.outer * job->keep));
    a.writes_indices = true;
    return job->indices.type.bits ? PRODUCE(sorted, &a, job->indices, lines.outer * job->keep)
                                  : QP_OK;
}
