/* New tensors, copies, changes of size and type, and single bits. */
#include "ops/layout.h"
#include "ops/map.h"

/* New planes that begin with the tensor's codes and go on with zeros. */
static qp_status copy_planes(const qp_tensor *tensor, const qp_shape *shape, qp_tensor **out,
                             qp_error *error) {
    const qp_backend *backend = qp_backend_of(tensor);
    QP_TRY(
        qp_tensor_allocate(backend, shape, tensor->planes.type, tensor->source_dtype, out, error));
    int64_t kept = qp_min(shape->size, tensor->shape.size);
    QP_TRY(qp_copy_run(backend, tensor->planes, kept, (*out)->planes, error));
    return qp_fill(backend, qp_planes_from((*out)->planes, kept), shape->size - kept, 0, error);
}

qp_status qp_tensor_empty(int ndim, const int64_t *dims, int precision, bool is_signed,
                          qp_tensor **out, qp_error *error) {
    qp_shape shape;
    qp_code_type type;
    QP_TRY(qp_shape_init(&shape, ndim, dims, error));
    QP_TRY(qp_code_type_of(precision, is_signed, &type, error));
    return qp_tensor_allocate(qp_cpu_backend(), &shape, type, qp_dtype_holding(type, QP_NO_DTYPE),
                              out, error);
}

qp_status qp_tensor_new(int ndim, const int64_t *dims, int precision, bool is_signed,
                        qp_tensor **out, qp_error *error) {
    qp_code_type type;
    QP_TRY(qp_code_type_of(precision, is_signed, &type, error));
    return qp_full(ndim, dims, qp_int(0), QP_AS(type), out, error);
}

qp_status qp_tensor_copy(const qp_tensor *tensor, qp_tensor **out, qp_error *error) {
    QP_SCOPED(qp_tensor_drop) qp_tensor *planes = NULL;
    QP_TRY(copy_planes(tensor, &tensor->shape, &planes, error));
    QP_TRY(qp_tensor_share(tensor, out, error));
    qp_tensor_swap_planes(*out, planes);
    (*out)->quality = qp_tensor_quality(tensor);
    return QP_OK;
}

qp_status qp_tensor_resize(qp_tensor *tensor, int ndim, const int64_t *dims, qp_error *error) {
    qp_shape shape;
    QP_TRY(qp_shape_init(&shape, ndim, dims, error));
    if (tensor->groups.size)
        return QP_FAIL(error, QP_ERROR_ARGUMENT,
                       "a tensor with parameters per group cannot be resized");
    QP_SCOPED(qp_tensor_drop) qp_tensor *planes = NULL;
    QP_TRY(copy_planes(tensor, &shape, &planes, error));
    qp_tensor_swap_planes(tensor, planes);
    tensor->quality = (qp_quality){0};
    return QP_OK;
}

qp_status qp_tensor_set_type(qp_tensor *tensor, int precision, bool is_signed, qp_error *error) {
    qp_code_type type;
    QP_TRY(qp_code_type_of(precision, is_signed, &type, error));
    if (tensor->levels.storage || type.bits + tensor->dropped > QP_MAX_BITS)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "the tensor's %s rule out that type",
                       tensor->dropped ? "dropped planes" : "levels");
    QP_TEMPORARY(retyped);
    qp_mapping cast = {
        QP_CAST, {qp_of(tensor)}, .how = {.bits = type.bits, .is_signed = is_signed}};
    QP_TRY(qp_map(&cast, &retyped, error));
    qp_tensor_swap_planes(tensor, retyped);
    tensor->quality = (qp_quality){0};
    return QP_OK;
}

qp_status qp_fit(const qp_tensor *tensor, qp_tensor **out, qp_error *error) {
    qp_bounds actual;
    QP_TRY(qp_measure(tensor, &actual, error));
    qp_tensor trimmed = *tensor;
    /* A table of levels has an entry for every code of the type. */
    if (!tensor->level_count)
        trimmed.planes = qp_trim(tensor->planes, actual);
    return qp_tensor_copy(&trimmed, out, error);
}

static qp_status locate_bit(const qp_tensor *tensor, int plane, int64_t index, qp_planes *out,
                            qp_error *error) {
    if (plane < 0 || plane >= qp_tensor_bits(tensor) || index < 0 || index >= tensor->shape.size)
        return QP_FAIL(error, QP_ERROR_INDEX,
                       "bit %d of element %" PRId64 " is out of range for %" PRId64
                       " elements of %d bits",
                       plane, index, tensor->shape.size, qp_tensor_bits(tensor));
    *out = qp_planes_from(qp_planes_select(tensor->planes, plane, 1), index);
    out->type.is_signed = false;
    return QP_OK;
}

qp_status qp_tensor_get_bit(const qp_tensor *tensor, int plane, int64_t index, bool *out,
                            qp_error *error) {
    qp_planes bit;
    QP_TRY(locate_bit(tensor, plane, index, &bit, error));
    qp_bounds bounds;
    QP_TRY(qp_backend_of(tensor)->measure(bit, 1, &bounds, error));
    *out = bounds.high;
    return QP_OK;
}

qp_status qp_tensor_set_bit(qp_tensor *tensor, int plane, int64_t index, bool value,
                            qp_error *error) {
    qp_planes bit;
    QP_TRY(locate_bit(tensor, plane, index, &bit, error));
    QP_TRY(qp_check_writable(tensor, error));
    qp_tensor_mark_written(tensor);
    return qp_fill(qp_backend_of(tensor), bit, 1, value, error);
}
