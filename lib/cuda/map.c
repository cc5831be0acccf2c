#include "cuda/launch.h"

qp_status qp_cuda_map(const qp_map_job *job, qp_error *error) {
    map_arguments arguments = {*job, qp_map_computed_type(job), qp_map_narrows(job), NULL};
    uint32_t overflowed = 0;
    SCRATCH(flag);
    if (arguments.narrows && job->overflow == QP_CHECK)
        QP_TRY(qp_cuda_scratch_of(&overflowed, sizeof overflowed, &flag, error));
    arguments.overflowed = flag.bytes;
    bool is_light =
        !needs_own_planes(job->operation) && arguments.computed.bits <= LIGHT_RESULT_BITS;
    for (int i = 0; i < QP_MAX_OPERANDS; i++)
        is_light &= job->inputs[i].planes.type.bits <= LIGHT_INPUT_BITS;
    int64_t words = words_of(job->out, job->count);
    QP_TRY(is_light ? LAUNCH(light_map, &arguments, words) : LAUNCH(any_map, &arguments, words));
    if (flag.bytes)
        QP_TRY(qp_cuda_download(flag.bytes, sizeof overflowed, &overflowed, error));
    return overflowed ? QP_ERROR_OVERFLOW : QP_OK;
}
