/* Takes the place of this folder in a build without CUDA. */
#include "core/backend.h"

void qp_set_stream(void *stream) {
    (void)stream;
}

qp_status qp_cuda_backend(const qp_backend **out, qp_error *error) {
    (void)out;
    return QP_FAIL(error, QP_ERROR_DEVICE,
                   "qplanes was built without CUDA; build it with nvcc on the PATH");
}
