#ifndef QP_CORE_TENSOR_H
#define QP_CORE_TENSOR_H

#include <qplanes/tensor.h>

#include "core/planes.h"
#include "core/shape.h"
#include "core/spill.h"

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
    bool folds, read_only;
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
/* The same for a result whose planes may be spilled. */
qp_status qp_tensor_allocate_in(qp_spill *spill, const qp_backend *backend, const qp_shape *shape,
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
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name
#define QP_TEMPORARY(name) QP_SCOPED(qp_tensor_drop) qp_tensor *name = NULL

qp_status qp_floats_allocate(qp_floats *floats, const qp_backend *backend, qp_dtype dtype,
                             int64_t count, qp_error *error);
qp_status qp_floats_allocate_in(qp_spill *spill, qp_floats *floats, const qp_backend *backend,
                                qp_dtype dtype, int64_t count, qp_error *error);
qp_parameter qp_default_parameter(qp_role role);
void qp_parameter_drop(qp_parameter *parameter);

/* Axis 1 suits linear and convolution weights. */
int qp_default_group_axis(const qp_shape *shape);
/* A size past the end of the row means the whole row. */
qp_grouping qp_grouping_of(const qp_shape *shape, int axis, int64_t size);

QP_INLINE bool qp_is_per_group(const qp_parameter *parameter) {
    return parameter->nested || parameter->array.storage;
}

QP_INLINE const qp_backend *qp_backend_of(const qp_tensor *tensor) {
    return tensor->storage->backend;
}

#endif
