#include "cuda/launch.h"

qp_status qp_cuda_select(const qp_select_job *job, qp_error *error) {
    select_arguments a = {*job, qp_divide_up(job->count, MASK_CHUNK), NULL};
    SCRATCH(counts);
    QP_TRY(qp_cuda_allocate(a.chunks * sizeof *a.before, &counts, error));
    a.before = counts.bytes;
    QP_TRY(LAUNCH(count_mask, &a, a.chunks));
    QP_TRY(qp_cuda_sum_before(a.before, a.chunks, error));
    return job->selection == QP_DEPOSIT ? PRODUCE(deposited, &a, job->all, job->count)
                                        : PRODUCE(chosen, &a, job->chosen, job->chosen_count);
}
