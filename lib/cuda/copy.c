#include "cuda/launch.h"

qp_status qp_cuda_copy(const qp_copy_job *jobs, int64_t count, qp_error *error) {
    for (const qp_copy_job *job = jobs; job < jobs + count; job++) {
        qp_axis last = job->axes[job->ndim - 1];
        copy_arguments arguments = {job->from, job->to, last.to == 1 ? last : (qp_axis){1, 1, 1},
                                    .ndim = job->ndim - (last.to == 1)};
        memcpy(arguments.axes, job->axes, arguments.ndim * sizeof last);
        int64_t threads = arguments.run_words =
            qp_divide_up(arguments.run.length + WORD_BITS - 1, WORD_BITS);
        for (int i = 0; i < arguments.ndim; i++)
            threads *= job->axes[i].length;
        QP_TRY(LAUNCH(copy, &arguments, threads));
    }
    return QP_OK;
}
