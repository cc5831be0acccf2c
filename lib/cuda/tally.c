#include "cuda/launch.h"

qp_status qp_cuda_tally(const qp_tally_job *job, qp_error *error) {
    int64_t rows = qp_max(job->rows, 1), bins = rows * job->bins;
    SCRATCH(memory);
    QP_TRY(qp_cuda_allocate(bins * sizeof(int64_t), &memory, error));
    tally_arguments a = {*job, memory.bytes};
    QP_TRY(LAUNCH(clear_bins, &a, bins));
    if (rows == 1 && !job->values.type.bits && job->keys.type.bits <= MOST_COUNTED_BITS)
        QP_TRY(LAUNCH(count_bin, &a, qp_divide_up(job->count, COUNTED_CHUNK) * counted_bins(job)));
    else
        QP_TRY(LAUNCH(tally, &a, rows * job->count));
    return qp_cuda_pack(a.bins, QP_INT64, bins, job->out, NULL, error);
}
