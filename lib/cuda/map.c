#include "cuda/launch.h"

static qp_status launch_map(const map_arguments *a, qp_error *error) {
    const qp_map_job *job = &a->job;
    int64_t words = words_of(job->out, job->count), widest = 0;
    for (int i = 0; i < QP_MAX_OPERANDS; i++)
        widest = qp_max(widest, job->inputs[i].planes.type.bits);
    if (job->out.base && !a->narrows && widest <= NARROW_INPUT_BITS &&
        a->computed.bits <= narrow_result_bits(job->operation))
        return LAUNCH(narrow_map, a, words);
    bool is_light = !needs_own_planes(job->operation) && widest <= LIGHT_INPUT_BITS &&
                    a->computed.bits <= LIGHT_RESULT_BITS;
    return is_light ? LAUNCH(light_map, a, words) : LAUNCH(any_map, a, words);
}

qp_status qp_cuda_map(const qp_map_job *job, qp_error *error) {
    map_arguments a = {*job, qp_map_computed_type(job), qp_map_narrows(job), NULL};
    SCRATCH(flag);
    if (a.narrows && job->overflow == QP_CHECK)
        QP_TRY(qp_cuda_zeros(sizeof *a.overflowed, &flag, error));
    a.overflowed = flag.bytes;
    QP_TRY(launch_map(&a, error));
    bool overflowed = false;
    if (flag.bytes)
        QP_TRY(qp_cuda_read_flag(a.overflowed, &overflowed, error));
    return overflowed ? QP_ERROR_OVERFLOW : QP_OK;
}
