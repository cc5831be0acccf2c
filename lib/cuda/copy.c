#include "cuda/launch.h"

static qp_status copy_one(const qp_copy_job *job, qp_error *error) {
    qp_axis last = job->axes[job->ndim - 1];
    copy_arguments a = {job->from, job->to, last.to == 1 ? last : (qp_axis){1, 1, 1},
                        .ndim = job->ndim - (last.to == 1)};
    memcpy(a.axes, job->axes, a.ndim * sizeof last);
    int64_t threads = a.run_words = qp_divide_up(a.run.length + WORD_BITS - 1, WORD_BITS);
    for (int i = 0; i < a.ndim; i++)
        threads *= job->axes[i].length;
    return LAUNCH(copy, &a, threads);
}

qp_status qp_cuda_copy(const qp_copy_job *jobs, int64_t count, qp_error *error) {
    if (count < 2)
        return count ? copy_one(jobs, error) : QP_OK;
    QP_SCOPED(qp_drop_memory) listed_run *runs = calloc(count, sizeof *runs);
    if (!runs)
        return QP_FAIL_MEMORY(error);
    int64_t listed = 0, threads = 0;
    for (const qp_copy_job *job = jobs; job < jobs + count; job++) {
        if (job->ndim > 1 || job->axes[0].to != 1) {
            QP_TRY(copy_one(job, error));
            continue;
        }
        runs[listed++] = (listed_run){job->from, job->to, job->axes[0], threads};
        threads += words_of(job->to, job->axes[0].length);
    }
    if (!listed)
        return QP_OK;
    SCRATCH(list);
    QP_TRY(qp_cuda_scratch_of(runs, listed * sizeof *runs, &list, error));
    return LAUNCH(copy_runs, (&(runs_arguments){list.bytes, listed}), threads);
}
