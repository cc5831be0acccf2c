/* Tensors that share another's planes. */
#include "core/tensor.h"

#include <inttypes.h>

/* The first axis at which `shape` splits into the rows of `groups`, or -1. */
static int axis_with_same_rows(const qp_shape *shape, const qp_grouping *groups) {
    for (int axis = 0; axis <= shape->ndim; axis++)
        if (qp_shape_product(shape, 0, axis) == groups->shape[0] &&
            qp_shape_product(shape, axis, shape->ndim) == groups->columns)
            return axis;
    return -1;
}

qp_status qp_tensor_reshape(const qp_tensor *tensor, int ndim, const int64_t *dims, qp_tensor **out,
                            qp_error *error) {
    qp_shape shape;
    QP_TRY(qp_shape_init(&shape, ndim, dims, error));
    if (shape.size != tensor->shape.size)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "cannot reshape %s into %s",
                       qp_shape_format(&tensor->shape).text, qp_shape_format(&shape).text);
    int axis = tensor->groups.size ? axis_with_same_rows(&shape, &tensor->groups) : 0;
    if (axis < 0)
        return QP_FAIL(error, QP_ERROR_ARGUMENT,
                       "the shape %s does not keep the %" PRId64
                       " rows that the parameters belong to; reshape the codes instead",
                       qp_shape_format(&shape).text, tensor->groups.shape[0]);
    QP_TRY(qp_tensor_share(tensor, out, error));
    (*out)->shape = shape;
    (*out)->groups.axis = axis;
    return QP_OK;
}

static qp_status narrow(qp_tensor *tensor, int64_t first, const qp_shape *shape, qp_error *error);

static qp_status narrow_parameters(qp_tensor *tensor, int64_t first, const qp_shape *shape,
                                   qp_error *error) {
    qp_grouping old = tensor->groups;
    int64_t first_group = shape->size ? qp_group_of(&old, first) : 0;
    tensor->groups = qp_grouping_of(shape, old.axis, old.size);
    const qp_grouping *kept = &tensor->groups;
    bool one_group = shape->size && qp_group_of(&old, first + shape->size - 1) == first_group;
    if (shape->size && !one_group && qp_group_start(&old, first_group) != first)
        return QP_FAIL(error, QP_ERROR_ARGUMENT,
                       "the slice starts inside a group of %" PRId64
                       " elements; slice the codes instead",
                       old.size);
    qp_shape parameter_shape = qp_shape_of_matrix(kept->shape[0], kept->shape[1]);
    for (qp_role role = 0; role < QP_ROLE_END; role++) {
        qp_parameter *parameter = &tensor->params[role];
        if (parameter->nested)
            QP_TRY(narrow(parameter->nested, first_group, &parameter_shape, error));
        else if (parameter->array.storage)
            parameter->array.data =
                (char *)parameter->array.data + first_group * qp_dtype_size(parameter->array.dtype);
    }
    return QP_OK;
}

/* Keeps a run of elements, which is whole rows or part of the only row. */
static qp_status narrow(qp_tensor *tensor, int64_t first, const qp_shape *shape, qp_error *error) {
    if (tensor->groups.size)
        QP_TRY(narrow_parameters(tensor, first, shape, error));
    if (shape->size != tensor->shape.size)
        tensor->quality = (qp_quality){0};
    tensor->planes = qp_planes_from(tensor->planes, first);
    tensor->shape = *shape;
    return QP_OK;
}

qp_status qp_tensor_slice(const qp_tensor *tensor, int64_t start, int64_t stop, qp_tensor **out,
                          qp_error *error) {
    qp_shape shape = tensor->shape;
    if (shape.ndim == 0 || start < 0 || start > stop || stop > shape.dims[0])
        return QP_FAIL(error, QP_ERROR_INDEX,
                       "the slice %" PRId64 ":%" PRId64 " is out of range for the shape %s", start,
                       stop, qp_shape_format(&shape).text);
    int64_t entry_size = qp_shape_product(&shape, 1, shape.ndim);
    shape.dims[0] = stop - start;
    shape.size = shape.dims[0] * entry_size;
    QP_SCOPED(qp_tensor_drop) qp_tensor *view = NULL;
    QP_TRY(qp_tensor_share(tensor, &view, error));
    QP_TRY(narrow(view, start * entry_size, &shape, error));
    *out = qp_tensor_take(&view);
    return QP_OK;
}

qp_tensor qp_borrow(const qp_tensor *tensor, int64_t first, const qp_shape *shape) {
    return (qp_tensor){.storage = tensor->storage,
                       .planes = qp_planes_from(tensor->planes, first),
                       .shape = *shape,
                       .source_dtype = qp_tensor_code_dtype(tensor),
                       .params[QP_SCALE] = qp_default_parameter(QP_SCALE),
                       .read_only = tensor->read_only};
}

qp_status qp_tensor_codes(const qp_tensor *tensor, qp_tensor **out, qp_error *error) {
    qp_tensor codes = qp_borrow(tensor, 0, &tensor->shape);
    return qp_tensor_share(&codes, out, error);
}

qp_status qp_tensor_top_planes(const qp_tensor *tensor, int count, qp_tensor **out,
                               qp_error *error) {
    int bits = qp_tensor_bits(tensor);
    if (count < 1 || count > bits)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "cannot take the top %d of %d planes", count,
                       bits);
    if (count < bits && tensor->levels.storage)
        return QP_FAIL(error, QP_ERROR_ARGUMENT,
                       "the codes index a table of levels, so their top planes mean nothing");
    QP_TRY(qp_tensor_share(tensor, out, error));
    (*out)->planes = qp_planes_select(tensor->planes, bits - count, count);
    (*out)->dropped += bits - count;
    if (count < bits)
        (*out)->quality = (qp_quality){0};
    return QP_OK;
}
