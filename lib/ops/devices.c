/* Moving tensors and arrays between devices. */
#include "core/backend.h"

#include <qplanes/device.h>

qp_status qp_memory_new(const char *device, size_t nbytes, qp_memory **out, qp_error *error) {
    const qp_backend *backend;
    QP_TRY(qp_find_backend(device, &backend, error));
    if (nbytes > INT64_MAX)
        return QP_FAIL_MEMORY(error);
    qp_storage *storage;
    QP_TRY(qp_storage_new(backend, nbytes, &storage, error));
    *out = (qp_memory *)storage;
    return QP_OK;
}

void *qp_memory_bytes(const qp_memory *memory) {
    return ((const qp_storage *)memory)->bytes;
}

void qp_memory_free(qp_memory *memory) {
    qp_storage_release((qp_storage *)memory);
}

qp_status qp_array_copy(const qp_array *array, const char *device, void *out, qp_error *error) {
    const qp_backend *target;
    QP_TRY(qp_find_backend(device, &target, error));
    QP_SCOPED(qp_array_feed_drop) qp_array_feed values;
    QP_TRY(qp_array_feed_anywhere(&values, array, error));
    qp_feed *feed = &values.feed;
    size_t size = qp_dtype_size(feed->dtype);
    for (int64_t first = 0, count; first < feed->shape.size; first += count) {
        count = qp_min(qp_feed_slab(feed), feed->shape.size - first);
        const void *slab;
        QP_TRY(feed->read(feed, first, count, &slab, error));
        QP_TRY(qp_transfer(feed->backend, slab, count * size, target, (char *)out + first * size,
                           error));
    }
    return QP_OK;
}

static qp_status move_floats(const qp_floats *floats, int64_t count, const qp_backend *backend,
                             qp_floats *out, qp_error *error) {
    if (!floats->storage)
        return QP_OK;
    QP_TRY(qp_floats_allocate(out, backend, floats->dtype, count, error));
    return qp_transfer(floats->storage->backend, floats->data, count * qp_dtype_size(floats->dtype),
                       backend, out->data, error);
}

static qp_status move_tensor(const qp_tensor *tensor, const qp_backend *backend, qp_tensor **out,
                             qp_error *error) {
    /* Whole bytes move, so the copy starts at the same bit of its first. */
    qp_planes from = tensor->planes;
    qp_shape bits = qp_shape_of_vector(from.offset % 8 + tensor->shape.size);
    QP_TEMPORARY(moved);
    QP_TRY(qp_tensor_allocate(backend, &bits, from.type, tensor->source_dtype, &moved, error));
    for (int p = 0; p < from.type.bits; p++)
        QP_TRY(qp_transfer(qp_backend_of(tensor), from.base + p * from.stride + from.offset / 8,
                           qp_divide_up(bits.size, 8), backend,
                           moved->planes.base + p * moved->planes.stride, error));
    moved->planes.offset = from.offset % 8;
    moved->shape = tensor->shape;
    moved->dropped = tensor->dropped;
    moved->folds = tensor->folds;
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
