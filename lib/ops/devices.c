/* Moving a tensor between devices. */
#include "core/backend.h"

qp_status qp_find_backend(const char *device, const qp_backend **out, qp_error *error) {
    if (device && strcmp(device, "cuda") == 0)
        return qp_cuda_backend(out, error);
    if (device && strcmp(device, "cpu") != 0)
        return QP_FAIL(error, QP_ERROR_ARGUMENT,
                       "there is no device " QP_NAME ", only 'cpu' and 'cuda'", device);
    *out = qp_cpu_backend();
    return QP_OK;
}

/* One end is the host. */
static qp_status transfer(const qp_storage *source, const void *from, size_t nbytes,
                          const qp_storage *target, void *to, qp_error *error) {
    return (source->backend->download ? source->backend->download
                                      : target->backend->upload)(from, nbytes, to, error);
}

static qp_status move_floats(const qp_floats *floats, int64_t count, const qp_backend *backend,
                             qp_floats *out, qp_error *error) {
    if (!floats->storage)
        return QP_OK;
    QP_TRY(qp_floats_allocate(out, backend, floats->dtype, count, error));
    return transfer(floats->storage, floats->data, count * qp_dtype_size(floats->dtype),
                    out->storage, out->data, error);
}

static qp_status move_tensor(const qp_tensor *tensor, const qp_backend *backend, qp_tensor **out,
                             qp_error *error) {
    /* Whole bytes move, so the copy starts at the same bit of its first. */
    qp_planes from = tensor->planes;
    qp_shape bits = qp_shape_of_vector(from.offset % 8 + tensor->shape.size);
    QP_TEMPORARY(moved);
    QP_TRY(qp_tensor_allocate(backend, &bits, from.type, tensor->source_dtype, &moved, error));
    for (int p = 0; p < from.type.bits; p++)
        QP_TRY(transfer(tensor->storage, from.base + p * from.stride + from.offset / 8,
                        qp_divide_up(bits.size, 8), moved->storage,
                        moved->planes.base + p * moved->planes.stride, error));
    moved->planes.offset = from.offset % 8;
    moved->shape = tensor->shape;
    moved->dropped = tensor->dropped;
    moved->groups = tensor->groups;
    moved->level_count = tensor->level_count;
    moved->quality = qp_tensor_quality(tensor);
    QP_TRY(move_floats(&tensor->levels, tensor->level_count, backend, &moved->levels, error));
    for (qp_role role = 0; role < QP_ROLE_END; role++) {
        const qp_parameter *own = &tensor->params[role];
        moved->params[role].scalar = own->scalar;
        QP_TRY(move_floats(&own->array, qp_group_count(&tensor->groups), backend,
                           &moved->params[role].array, error));
        if (own->nested)
            QP_TRY(move_tensor(own->nested, backend, &moved->params[role].nested, error));
    }
    *out = qp_tensor_take(&moved);
    return QP_OK;
}

qp_status qp_tensor_to(const qp_tensor *tensor, const char *device, qp_tensor **out,
                       qp_error *error) {
    const qp_backend *backend;
    QP_TRY(qp_find_backend(device, &backend, error));
    return backend == qp_backend_of(tensor) ? qp_tensor_share(tensor, out, error)
                                            : move_tensor(tensor, backend, out, error);
}
