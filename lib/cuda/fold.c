#include "cuda/launch.h"

/* Leaves each chunk's result in `memory`, with room for `copies` of them. */
static qp_status fold_chunks(fold_arguments *a, int copies, qp_block *memory, qp_error *error) {
    int64_t count = a->chunks * a->lines;
    QP_TRY(qp_cuda_allocate(copies * count * sizeof(partial), memory, error));
    a->partials = memory->bytes;
    a->next = a->partials + count;
    return LAUNCH(fold_chunks, a, count);
}

/* Leaves each line's result in the place of its first chunk's. */
static qp_status reduce_chunks(fold_arguments *a, qp_block *memory, qp_error *error) {
    QP_TRY(fold_chunks(a, 1, memory, error));
    for (a->reach = 1; a->reach < a->chunks; a->reach *= MERGED_AT_ONCE)
        QP_TRY(
            LAUNCH(merge_chunks, a, qp_divide_up(a->chunks, a->reach * MERGED_AT_ONCE) * a->lines));
    return QP_OK;
}

static qp_status scan_lines(fold_arguments *a, qp_error *error) {
    SCRATCH(memory);
    if (a->chunks > 1)
        QP_TRY(fold_chunks(a, 2, &memory, error));
    for (a->reach = 1; a->reach < a->chunks; a->reach *= 2) {
        QP_TRY(LAUNCH(spread_chunks, a, a->chunks * a->lines));
        partial *written = a->next;
        a->next = a->partials;
        a->partials = written;
    }
    return LAUNCH(scan, a, a->chunks * a->lines);
}

static fold_arguments plan_chunks(const qp_fold_job *job) {
    return (fold_arguments){*job, result_rows(job) * job->lines.inner,
                            .chunks =
                                job->segments ? 1 : qp_divide_up(job->lines.length, FOLD_CHUNK)};
}

qp_status qp_cuda_fold(const qp_fold_job *job, qp_error *error) {
    fold_arguments a = plan_chunks(job);
    if (job->cumulative)
        return scan_lines(&a, error);
    SCRATCH(memory);
    if (a.chunks > 1)
        QP_TRY(reduce_chunks(&a, &memory, error));
    for (int bits = job->out.type.bits; a.shift < bits; a.shift += 64)
        QP_TRY(PRODUCE(reduced, &a,
                       qp_planes_select(job->out, a.shift, (int)qp_min(bits - a.shift, 64)),
                       a.lines));
    a.shift = -1;
    return job->indices.type.bits ? PRODUCE(reduced, &a, job->indices, a.lines) : QP_OK;
}

qp_status qp_cuda_measure(qp_planes codes, int64_t count, qp_bounds *out, qp_error *error) {
    for (qp_reduction reduction = QP_MIN; reduction <= QP_MAX; reduction++) {
        fold_arguments a = plan_chunks(&(qp_fold_job){reduction, codes, .lines = {1, count, 1}});
        SCRATCH(memory);
        QP_TRY(reduce_chunks(&a, &memory, error));
        QP_TRY(qp_cuda_download(&a.partials->value, sizeof out->low,
                                reduction == QP_MIN ? &out->low : &out->high, error));
    }
    return QP_OK;
}
