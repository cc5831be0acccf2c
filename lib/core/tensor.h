#ifndef QP_CORE_TENSOR_H
#define QP_CORE_TENSOR_H

#include <qplanes/tensor.h>

#include "core/dtype.h"
#include "core/shape.h"
#include "core/storage.h"

#define QP_MAX_LEVEL_BITS 8

/* Element i of plane p is bit 7 - k % 8 of base[p * stride + k / 8], where k = offset + i. */
typedef struct qp_planes {
    uint8_t *base;
    int64_t stride, offset;
    qp_code_type type;
} qp_planes;

/* A row-major array of floats in a storage. It is absent when `storage` is NULL. */
typedef struct qp_floats {
    qp_storage *storage;
    void *data;
    qp_dtype dtype;
} qp_floats;

/* The tensor if there is one, else the array if there is one, else the scalar. */
typedef struct qp_parameter {
    qp_tensor *nested;
    qp_floats array;
    double scalar;
} qp_parameter;

/* How elements fall into groups, which are numbered in row-major order. */
typedef struct qp_grouping {
    int axis;
    int64_t size; /* 0 without groups */
    int64_t columns;
    int64_t shape[2]; /* rows, and groups per row */
} qp_grouping;

struct qp_tensor {
    qp_storage *storage;
    qp_planes planes;
    qp_shape shape;
    qp_dtype source_dtype;
    int dropped;
    qp_grouping groups;
    qp_parameter params[QP_ROLE_END];
    qp_floats levels; /* float32 or float64 */
    int64_t level_count;
    qp_quality quality;
    bool read_only;
};

extern const char *const qp_role_names[QP_ROLE_END];

qp_status qp_check_code_type(qp_code_type type, qp_error *error);
qp_status qp_code_type_of(int precision, bool is_signed, qp_code_type *out, qp_error *error);
/* A tensor with default parameters and uninitialised planes. */
qp_status qp_tensor_allocate(const qp_backend *backend, const qp_shape *shape, qp_code_type type,
                             qp_dtype source_dtype, qp_tensor **out, qp_error *error);
/* The same for an intermediate result, which may have more planes than a caller's tensor. */
qp_status qp_tensor_allocate_wide(const qp_backend *backend, const qp_shape *shape,
                                  qp_code_type type, qp_dtype source_dtype, qp_tensor **out,
                                  qp_error *error);
/* A second handle on the same planes and parameters. */
qp_status qp_tensor_share(const qp_tensor *tensor, qp_tensor **out, qp_error *error);
/* Exchanges the planes and shapes of two tensors. */
void qp_tensor_swap_planes(qp_tensor *a, qp_tensor *b);
qp_status qp_check_writable(const qp_tensor *tensor, qp_error *error);
/* Call it when the planes of a caller's tensor change. */
void qp_tensor_mark_written(const qp_tensor *tensor);
/* A run of the codes, as plain integers. It holds no reference, and is never freed. */
qp_tensor qp_borrow(const qp_tensor *tensor, int64_t first, const qp_shape *shape);

/* For QP_SCOPED, and to hand a scoped tensor on. */
void qp_tensor_drop(qp_tensor **tensor);
qp_tensor *qp_tensor_take(qp_tensor **tensor);
#define QP_TEMPORARY(name) QP_SCOPED(qp_tensor_drop) qp_tensor *name = NULL

qp_status qp_floats_allocate(qp_floats *floats, const qp_backend *backend, qp_dtype dtype,
                             int64_t count, qp_error *error);
qp_parameter qp_default_parameter(qp_role role);
void qp_parameter_drop(qp_parameter *parameter);

/* Axis 1 suits linear and convolution weights. */
int qp_default_group_axis(const qp_shape *shape);
/* A size past the end of the row means the whole row. */
qp_grouping qp_grouping_of(const qp_shape *shape, int axis, int64_t size);

QP_INLINE int64_t qp_group_count(const qp_grouping *groups) {
    return groups->shape[0] * groups->shape[1];
}

/* The first element of a group. One past the last group gives the tensor's size. */
QP_INLINE int64_t qp_group_start(const qp_grouping *groups, int64_t group) {
    return group / groups->shape[1] * groups->columns + group % groups->shape[1] * groups->size;
}

QP_INLINE int64_t qp_group_of(const qp_grouping *groups, int64_t element) {
    return element / groups->columns * groups->shape[1] + element % groups->columns / groups->size;
}

QP_INLINE bool qp_is_per_group(const qp_parameter *parameter) {
    return parameter->nested || parameter->array.storage;
}

/* The same planes, counted from element `first`. */
QP_INLINE qp_planes qp_planes_from(qp_planes planes, int64_t first) {
    planes.offset += first;
    return planes;
}

/* `count` planes from plane `lowest` up. They are signed if they include the sign plane. */
QP_INLINE qp_planes qp_planes_select(qp_planes planes, int lowest, int count) {
    planes.base += lowest * planes.stride;
    planes.type.is_signed &= lowest + count == planes.type.bits;
    planes.type.bits = count;
    return planes;
}

QP_INLINE const qp_backend *qp_backend_of(const qp_tensor *tensor) {
    return tensor->storage->backend;
}

#endif
