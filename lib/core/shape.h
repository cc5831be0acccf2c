#ifndef QP_CORE_SHAPE_H
#define QP_CORE_SHAPE_H

#include "core/error.h"

/* So that a count of bytes never overflows, at any width and with any padding. */
#define QP_MAX_ELEMENTS (INT64_C(1) << 56)

typedef struct qp_shape {
    int ndim;
    int64_t size;
    int64_t dims[QP_MAX_RANK];
} qp_shape;

/* Checks the rank, and that no product of the sizes passes QP_MAX_ELEMENTS. */
qp_status qp_shape_init(qp_shape *shape, int ndim, const int64_t *dims, qp_error *error);
qp_shape qp_shape_of_matrix(int64_t rows, int64_t columns);
qp_shape qp_shape_of_vector(int64_t length);
bool qp_shape_equal(const qp_shape *a, const qp_shape *b);
/* The product of the sizes of axes first to last - 1. */
int64_t qp_shape_product(const qp_shape *shape, int first, int last);

typedef struct qp_shape_text {
    char text[QP_MAX_RANK * 20 + 3];
} qp_shape_text;

/* "[2, 3]" */
qp_shape_text qp_shape_format(const qp_shape *shape);
/* The indices of an element, written the same way. */
qp_shape_text qp_shape_format_index(const qp_shape *shape, int64_t element);

#endif
