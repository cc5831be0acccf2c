#include "core/shape.h"

#include <inttypes.h>
#include <stdio.h>

qp_status qp_shape_init(qp_shape *shape, int ndim, const int64_t *dims, qp_error *error) {
    if (ndim < 0 || ndim > QP_MAX_RANK)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "the rank is %d, and must be 0 to %d", ndim,
                       QP_MAX_RANK);
    int64_t bound = 1;
    for (int axis = 0; axis < ndim; axis++) {
        if (dims[axis] < 0)
            return QP_FAIL(error, QP_ERROR_ARGUMENT, "axis %d has the negative size %" PRId64, axis,
                           dims[axis]);
        if (__builtin_mul_overflow(bound, qp_max(dims[axis], 1), &bound) || bound > QP_MAX_ELEMENTS)
            return QP_FAIL(error, QP_ERROR_ARGUMENT, "the shape has more than 2^56 elements");
        shape->dims[axis] = dims[axis];
    }
    shape->ndim = ndim;
    shape->size = qp_shape_product(shape, 0, ndim);
    return QP_OK;
}

qp_shape qp_shape_of_matrix(int64_t rows, int64_t columns) {
    return (qp_shape){2, rows * columns, {rows, columns}};
}

qp_shape qp_shape_of_vector(int64_t length) {
    return (qp_shape){1, length, {length}};
}

bool qp_shape_equal(const qp_shape *a, const qp_shape *b) {
    return a->ndim == b->ndim && memcmp(a->dims, b->dims, a->ndim * sizeof a->dims[0]) == 0;
}

int64_t qp_shape_product(const qp_shape *shape, int first, int last) {
    int64_t product = 1;
    for (int axis = first; axis < last; axis++)
        product *= shape->dims[axis];
    return product;
}

qp_shape_text qp_shape_format(const qp_shape *shape) {
    qp_shape_text out = {"["};
    size_t used = 1;
    for (int axis = 0; axis < shape->ndim; axis++)
        used += snprintf(out.text + used, sizeof out.text - used, "%s%" PRId64, axis ? ", " : "",
                         shape->dims[axis]);
    out.text[used] = ']';
    return out;
}

qp_shape_text qp_shape_format_index(const qp_shape *shape, int64_t element) {
    qp_shape index = *shape;
    for (int axis = shape->ndim - 1; axis >= 0; axis--) {
        index.dims[axis] = element % shape->dims[axis];
        element /= shape->dims[axis];
    }
    return qp_shape_format(&index);
}
