/* A tensor's life, and its accessors. */
#include "core/tensor.h"

#include "core/backend.h"
#include "core/memory.h"

#include <limits.h>

const char *const qp_role_names[QP_ROLE_END] = {"scale", "bias", "offset"};

qp_status qp_check_code_type(qp_code_type type, qp_error *error) {
    if (type.bits < 1 || type.bits > QP_MAX_BITS)
        return QP_FAIL(error, QP_ERROR_ARGUMENT,
                       "a tensor has 1 to %d bits, its sign included, not %d", QP_MAX_BITS,
                       type.bits);
    return QP_OK;
}

qp_status qp_code_type_of(int precision, bool is_signed, qp_code_type *out, qp_error *error) {
    *out = (qp_code_type){precision + (is_signed && precision < INT_MAX), is_signed};
    return qp_check_code_type(*out, error);
}

/* An odd number of cache lines: planes a power of two apart would collide in the cache. */
static int64_t plane_stride(int64_t size) {
    return (qp_divide_up(size, INT64_C(8) * QP_CACHE_LINE) | 1) * QP_CACHE_LINE;
}

qp_status qp_tensor_allocate(const qp_backend *backend, const qp_shape *shape, qp_code_type type,
                             qp_dtype source_dtype, qp_tensor **out, qp_error *error) {
    QP_TRY(qp_check_code_type(type, error));
    return qp_tensor_allocate_wide(backend, shape, type, source_dtype, out, error);
}

qp_status qp_tensor_allocate_wide(const qp_backend *backend, const qp_shape *shape,
                                  qp_code_type type, qp_dtype source_dtype, qp_tensor **out,
                                  qp_error *error) {
    return qp_tensor_allocate_in(NULL, backend, shape, type, source_dtype, out, error);
}

qp_status qp_tensor_allocate_in(qp_spill *spill, const qp_backend *backend, const qp_shape *shape,
                                qp_code_type type, qp_dtype source_dtype, qp_tensor **out,
                                qp_error *error) {
    QP_SCOPED(qp_tensor_drop) qp_tensor *tensor = malloc(sizeof *tensor);
    if (!tensor)
        return QP_FAIL_MEMORY(error);
    *tensor = (qp_tensor){.shape = *shape, .source_dtype = source_dtype};
    tensor->params[QP_SCALE] = qp_default_parameter(QP_SCALE);
    int64_t stride = plane_stride(shape->size);
    QP_TRY(qp_spill_storage(spill, backend, stride * type.bits, &tensor->storage, error));
    tensor->planes = (qp_planes){tensor->storage->bytes, stride, 0, type};
    *out = qp_tensor_take(&tensor);
    return QP_OK;
}

qp_status qp_tensor_share(const qp_tensor *tensor, qp_tensor **out, qp_error *error) {
    QP_SCOPED(qp_tensor_drop) qp_tensor *shared = malloc(sizeof *shared);
    if (!shared)
        return QP_FAIL_MEMORY(error);
    *shared = *tensor;
    qp_storage_retain(shared->storage);
    qp_storage_retain(shared->levels.storage);
    for (qp_role role = 0; role < QP_ROLE_END; role++) {
        qp_storage_retain(shared->params[role].array.storage);
        shared->params[role].nested = NULL;
    }
    for (qp_role role = 0; role < QP_ROLE_END; role++)
        if (tensor->params[role].nested)
            QP_TRY(
                qp_tensor_share(tensor->params[role].nested, &shared->params[role].nested, error));
    *out = qp_tensor_take(&shared);
    return QP_OK;
}

void qp_tensor_swap_planes(qp_tensor *a, qp_tensor *b) {
    qp_tensor old_a = *a;
    a->read_only = b->read_only;
    a->storage = b->storage;
    a->planes = b->planes;
    a->shape = b->shape;
    b->storage = old_a.storage;
    b->planes = old_a.planes;
    b->shape = old_a.shape;
}

qp_status qp_check_writable(const qp_tensor *tensor, qp_error *error) {
    if (tensor->read_only && tensor->storage->mapped)
        return QP_FAIL(error, QP_ERROR_ARGUMENT,
                       "the tensor is read-only, since it is mapped from a file; copy it");
    if (tensor->read_only)
        return QP_FAIL(error, QP_ERROR_ARGUMENT,
                       "the tensor is read-only, since it is a copy that stands in for a view; "
                       "assign to the original by index, or copy it");
    return QP_OK;
}

void qp_tensor_mark_written(const qp_tensor *tensor) {
    atomic_store_explicit(&tensor->storage->rewritten, true, memory_order_relaxed);
}

void qp_tensor_free(qp_tensor *tensor) {
    if (!tensor)
        return;
    for (qp_role role = 0; role < QP_ROLE_END; role++)
        qp_parameter_drop(&tensor->params[role]);
    qp_storage_release(tensor->levels.storage);
    qp_storage_release(tensor->storage);
    free(tensor);
}

void qp_tensor_drop(qp_tensor **tensor) {
    qp_tensor_free(qp_tensor_take(tensor));
}

qp_tensor *qp_tensor_take(qp_tensor **tensor) {
    qp_tensor *taken = *tensor;
    *tensor = NULL;
    return taken;
}

int qp_tensor_ndim(const qp_tensor *tensor) {
    return tensor->shape.ndim;
}

const int64_t *qp_tensor_shape(const qp_tensor *tensor) {
    return tensor->shape.dims;
}

int64_t qp_tensor_size(const qp_tensor *tensor) {
    return tensor->shape.size;
}

int64_t qp_tensor_aligned_size(const qp_tensor *tensor) {
    return qp_round_up(tensor->shape.size, 8);
}

int64_t qp_tensor_planes_nbytes(const qp_tensor *tensor) {
    return qp_tensor_aligned_size(tensor) / 8 * qp_tensor_bits(tensor);
}

int64_t qp_tensor_nbytes(const qp_tensor *tensor) {
    int64_t nbytes = qp_tensor_planes_nbytes(tensor) +
                     tensor->level_count * (int64_t)qp_dtype_size(tensor->levels.dtype);
    for (qp_role role = 0; role < QP_ROLE_END; role++) {
        const qp_parameter *parameter = &tensor->params[role];
        nbytes += parameter->nested ? qp_tensor_nbytes(parameter->nested)
                                    : qp_group_count(&tensor->groups) *
                                          (int64_t)qp_dtype_size(parameter->array.dtype);
    }
    return nbytes;
}

static qp_status resolve_axis(const qp_tensor *tensor, int axis, int last, int *out,
                              qp_error *error) {
    int ndim = tensor->shape.ndim;
    if (axis < -ndim || axis > last)
        return QP_FAIL(error, QP_ERROR_INDEX, "axis %d is out of range for rank %d", axis, ndim);
    *out = axis < 0 ? axis + ndim : axis;
    return QP_OK;
}

qp_status qp_tensor_canonical_axis(const qp_tensor *tensor, int axis, int *out, qp_error *error) {
    return resolve_axis(tensor, axis, tensor->shape.ndim - 1, out, error);
}

qp_status qp_tensor_size_to_axis(const qp_tensor *tensor, int axis, int64_t *out, qp_error *error) {
    QP_TRY(resolve_axis(tensor, axis, tensor->shape.ndim, &axis, error));
    *out = qp_shape_product(&tensor->shape, 0, axis);
    return QP_OK;
}

qp_status qp_tensor_size_from_axis(const qp_tensor *tensor, int axis, int64_t *out,
                                   qp_error *error) {
    QP_TRY(resolve_axis(tensor, axis, tensor->shape.ndim, &axis, error));
    *out = qp_shape_product(&tensor->shape, axis, tensor->shape.ndim);
    return QP_OK;
}

int qp_tensor_bits(const qp_tensor *tensor) {
    return tensor->planes.type.bits;
}

int qp_tensor_precision(const qp_tensor *tensor) {
    return qp_tensor_bits(tensor) - qp_tensor_is_signed(tensor);
}

bool qp_tensor_is_signed(const qp_tensor *tensor) {
    return tensor->planes.type.is_signed;
}

int qp_tensor_dropped(const qp_tensor *tensor) {
    return tensor->dropped;
}

bool qp_tensor_folds(const qp_tensor *tensor) {
    return tensor->folds && tensor->planes.type.is_signed;
}

qp_quality qp_tensor_quality(const qp_tensor *tensor) {
    return tensor->storage->rewritten ? (qp_quality){0} : tensor->quality;
}

bool qp_tensor_is_writable(const qp_tensor *tensor) {
    return !tensor->read_only;
}

const char *qp_tensor_device(const qp_tensor *tensor) {
    return qp_backend_of(tensor)->device;
}

qp_dtype qp_tensor_source_dtype(const qp_tensor *tensor) {
    return tensor->source_dtype;
}

qp_dtype qp_tensor_code_dtype(const qp_tensor *tensor) {
    return qp_dtype_holding(tensor->planes.type, tensor->source_dtype);
}

qp_dtype qp_tensor_value_dtype(const qp_tensor *tensor) {
    if (qp_dtype_is_wide_float(tensor->source_dtype))
        return tensor->source_dtype;
    return qp_tensor_is_scaled(tensor) ? QP_FLOAT32 : qp_tensor_code_dtype(tensor);
}
