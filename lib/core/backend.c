/* Finding a back end, and moving bytes between two. */
#include "core/backend.h"

#include "core/strided.h"

#include <ctype.h>

enum { MOST_GPU_DIGITS = 4 };

bool qp_names_host(const char *device) {
    return !device || strcmp(device, "cpu") == 0;
}

qp_status qp_find_backend(const char *device, const qp_backend **out, qp_error *error) {
    if (qp_names_host(device)) {
        *out = qp_cpu_backend();
        return QP_OK;
    }
    if (strcmp(device, "cuda") == 0)
        return qp_cuda_backend(-1, out, error);
    const char *digits = strncmp(device, "cuda:", strlen("cuda:")) ? "" : strchr(device, ':') + 1;
    char *end;
    long number = strtol(digits, &end, 10);
    if (!isdigit((unsigned char)*digits) || *end || end - digits > MOST_GPU_DIGITS)
        return QP_FAIL(error, QP_ERROR_ARGUMENT,
                       "there is no device " QP_NAME ", only 'cpu', 'cuda' and 'cuda:N'", device);
    return qp_cuda_backend((int)number, out, error);
}

qp_status qp_check_same_backend(const qp_backend *a, const qp_backend *b, qp_error *error) {
    if (a != b)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "one tensor is on %s, and another on %s",
                       a->device, b->device);
    return QP_OK;
}

static qp_status fill_from_memory(void *from, int64_t offset, int64_t nbytes, void *out,
                                  qp_error *error) {
    (void)error;
    qp_array bytes = {
        .data = (char *)from + offset, .dtype = QP_UINT8, .ndim = 1, .shape = &nbytes};
    qp_copy_strided(&bytes, 0, nbytes, out);
    return QP_OK;
}

qp_status qp_transfer(const qp_backend *source, const void *from, size_t nbytes,
                      const qp_backend *target, void *to, qp_error *error) {
    int64_t count = (int64_t)nbytes;
    if (!count)
        return QP_OK;
    if (source == target)
        return source->copy_array(
            &(qp_array){.data = from, .dtype = QP_UINT8, .ndim = 1, .shape = &count}, count, to,
            error);
    return source->download ? source->download(from, nbytes, to, error)
                            : target->upload(fill_from_memory, (void *)from, count, to, error);
}
