#include "ops/operands.h"

qp_status qp_check_integers(const qp_tensor *tensor, qp_error *error) {
    if (qp_tensor_is_scaled(tensor))
        return QP_FAIL(error, QP_ERROR_TYPE,
                       "the tensor has a scale, bias, offset, levels or dropped planes, which an "
                       "integer operation would lose; use its codes, or dequantize it");
    return QP_OK;
}

qp_status qp_check_operand(qp_operand operand, qp_error *error) {
    if (operand.tensor)
        return qp_check_integers(operand.tensor, error);
    qp_wide value = qp_scalar_of(operand), limit = (qp_wide)1 << QP_SCALAR_BITS;
    if (value <= -limit || value >= limit)
        return QP_FAIL(error, QP_ERROR_OVERFLOW, "a scalar's magnitude must be below 2^%d",
                       QP_SCALAR_BITS);
    return QP_OK;
}

qp_status qp_read_scalar(qp_operand operand, const char *name, qp_wide *out, qp_error *error) {
    if (operand.tensor)
        return QP_FAIL(error, QP_ERROR_TYPE, "%s must be a scalar, not a tensor", name);
    *out = qp_scalar_of(operand);
    return qp_check_operand(operand, error);
}

qp_status qp_check_device(const qp_tensor *tensor, const qp_backend *backend, qp_error *error) {
    return qp_check_same_backend(backend, qp_backend_of(tensor), error);
}

qp_status qp_broadcast_with(qp_shape *shape, const qp_shape *other, qp_error *error) {
    if (qp_shape_equal(shape, other))
        return QP_OK;
    int64_t dims[QP_MAX_RANK];
    int ndim = (int)qp_max(shape->ndim, other->ndim);
    for (int back = 1; back <= ndim; back++) {
        int64_t a = back <= shape->ndim ? shape->dims[shape->ndim - back] : 1;
        int64_t b = back <= other->ndim ? other->dims[other->ndim - back] : 1;
        if (a != b && a != 1 && b != 1)
            return QP_FAIL(error, QP_ERROR_ARGUMENT, "the shapes %s and %s do not broadcast",
                           qp_shape_format(shape).text, qp_shape_format(other).text);
        dims[ndim - back] = a == 1 ? b : a;
    }
    return qp_shape_init(shape, ndim, dims, error);
}

bool qp_overlaps(const qp_tensor *a, const qp_tensor *b) {
    return a && b && a->storage == b->storage &&
           a->planes.offset < b->planes.offset + b->shape.size &&
           b->planes.offset < a->planes.offset + a->shape.size;
}

qp_status qp_separate(qp_tensor **temporary, const qp_tensor *target, qp_error *error) {
    if (!qp_overlaps(*temporary, target))
        return QP_OK;
    QP_TEMPORARY(original);
    original = qp_tensor_take(temporary);
    return qp_tensor_copy(original, temporary, error);
}

qp_status qp_measure(const qp_tensor *tensor, qp_bounds *out, qp_error *error) {
    *out = (qp_bounds){0, 0};
    if (!tensor->shape.size)
        return QP_OK;
    return qp_backend_of(tensor)->measure(tensor->planes, tensor->shape.size, out, error);
}

qp_planes qp_trim(qp_planes planes, qp_bounds bounds) {
    planes.type = qp_bounds_type(bounds);
    return planes;
}

qp_dtype qp_wider_dtype(qp_dtype a, qp_dtype b) {
    if (a == b || !a || !b)
        return a ? a : b;
    return qp_dtype_holding(qp_type_union(qp_dtype_range(a), qp_dtype_range(b)), QP_NO_DTYPE);
}

qp_status qp_read_axis(const qp_tensor *tensor, int axis, qp_axes *out, qp_error *error) {
    *out = (qp_axes){0, tensor->shape.ndim};
    if (axis == QP_ALL_AXES)
        return QP_OK;
    QP_TRY(qp_tensor_canonical_axis(tensor, axis, &out->first, error));
    out->end = out->first + 1;
    return QP_OK;
}

qp_lines qp_lines_along(const qp_shape *shape, qp_axes axes) {
    return (qp_lines){qp_shape_product(shape, 0, axes.first),
                      qp_shape_product(shape, axes.first, axes.end),
                      qp_shape_product(shape, axes.end, shape->ndim)};
}

qp_status qp_replace_axes(const qp_shape *shape, qp_axes axes, int count, const int64_t *dims,
                          qp_shape *out, qp_error *error) {
    int64_t all[2 * QP_MAX_RANK];
    int ndim = 0;
    for (int i = 0; i < axes.first; i++)
        all[ndim++] = shape->dims[i];
    for (int i = 0; i < count; i++)
        all[ndim++] = dims[i];
    for (int i = axes.end; i < shape->ndim; i++)
        all[ndim++] = shape->dims[i];
    return qp_shape_init(out, ndim, all, error);
}

qp_tensor qp_borrow_run(const qp_tensor *tensor, int64_t first, int64_t count) {
    qp_shape shape = qp_shape_of_vector(count);
    return qp_borrow(tensor, first, &shape);
}
