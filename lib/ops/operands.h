/* Checks on an operation's arguments, and ways to look at them. */
#ifndef QP_OPS_OPERANDS_H
#define QP_OPS_OPERANDS_H

#include <qplanes/arrange.h>

#include "core/backend.h"

#include <inttypes.h>

QP_INLINE qp_wide qp_scalar_of(qp_operand operand) {
    return (qp_wide)((unsigned __int128)operand.high << 64 | operand.low);
}

QP_INLINE qp_operand qp_wide_operand(qp_wide value) {
    return (qp_operand){NULL, (uint64_t)value, (int64_t)(value >> 64), false};
}

QP_INLINE qp_bounds qp_operand_bounds(qp_operand operand) {
    return operand.tensor ? qp_type_bounds(operand.tensor->planes.type)
                          : (qp_bounds){qp_scalar_of(operand), qp_scalar_of(operand)};
}

/* Refuses a tensor whose values are not its codes. */
qp_status qp_check_integers(const qp_tensor *tensor, qp_error *error);
qp_status qp_check_operand(qp_operand operand, qp_error *error);
/* For an argument that cannot be a tensor. */
qp_status qp_read_scalar(qp_operand operand, const char *name, qp_wide *out, qp_error *error);
qp_status qp_check_device(const qp_tensor *tensor, const qp_backend *backend, qp_error *error);
/* Widens `shape` so that `other` broadcasts to it. */
qp_status qp_broadcast_with(qp_shape *shape, const qp_shape *other, qp_error *error);

/* Whether a write to one could change the other. Either may be NULL. */
bool qp_overlaps(const qp_tensor *a, const qp_tensor *b);
/* Replaces a temporary with a copy, if a write to `target` could change it. */
qp_status qp_separate(qp_tensor **temporary, const qp_tensor *target, qp_error *error);
/* The bounds of the codes themselves. Both are 0 for an empty tensor. */
qp_status qp_measure(const qp_tensor *tensor, qp_bounds *out, qp_error *error);
/* The low planes that hold codes within the bounds. */
qp_planes qp_trim(qp_planes planes, qp_bounds bounds);
/* The source type for a result of both. It is bool only if both are. */
qp_dtype qp_wider_dtype(qp_dtype a, qp_dtype b);

/* The axes from `first` to end - 1, seen as one. */
typedef struct qp_axes {
    int first, end;
} qp_axes;

/* Takes an axis or QP_ALL_AXES. */
qp_status qp_read_axis(const qp_tensor *tensor, int axis, qp_axes *out, qp_error *error);
qp_lines qp_lines_along(const qp_shape *shape, qp_axes axes);
/* The shape with `count` other sizes in place of those axes. */
qp_status qp_replace_axes(const qp_shape *shape, qp_axes axes, int count, const int64_t *dims,
                          qp_shape *out, qp_error *error);
/* Part of a tensor as a vector, borrowed. */
qp_tensor qp_borrow_run(const qp_tensor *tensor, int64_t first, int64_t count);

#endif
