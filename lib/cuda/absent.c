/* Takes the place of this folder in a build without CUDA. */
#include "core/backend.h"

#include <qplanes/device.h>

static qp_status refuse(qp_error *error) {
    return QP_FAIL(error, QP_ERROR_DEVICE,
                   "qplanes was built without CUDA; build it with nvcc on the PATH");
}

qp_status qp_cuda_backend(int gpu, const qp_backend **out, qp_error *error) {
    (void)gpu, (void)out;
    return refuse(error);
}

qp_status qp_gpu_number(const char *device, int *out, qp_error *error) {
    (void)device, (void)out;
    return refuse(error);
}

void qp_set_stream(void *stream) {
    (void)stream;
}

void *qp_get_stream(void) {
    return NULL;
}

qp_status qp_order_streams(void *first, void *then, qp_error *error) {
    return first == then ? QP_OK : refuse(error);
}

qp_status qp_wait_for_gpu(qp_error *error) {
    return refuse(error);
}
