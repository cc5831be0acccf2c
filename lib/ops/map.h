/* Element by element: result types, broadcasting, overlap and overflow. */
#ifndef QP_OPS_MAP_H
#define QP_OPS_MAP_H

#include "ops/output.h"

/* The operands and options are checked, and may have more planes than a caller's tensor. */
typedef struct qp_mapping {
    qp_operation operation;
    qp_operand operands[QP_MAX_OPERANDS];
    qp_result how;
    const qp_shape *shape;     /* optional: a shape to broadcast to */
    const qp_backend *backend; /* optional, for when no operand is a tensor */
    bool checks_first;         /* `into` must outlast a failure, though it overlaps no operand */
} qp_mapping;

qp_status qp_map(const qp_mapping *mapping, qp_tensor **out, qp_error *error);

/* 0 for no valid operation. */
int qp_arity(qp_operation operation);
/* The bounds of the results. A count or exponent is not negative, and a count is under 100. */
qp_bounds qp_result_bounds(qp_operation operation, const qp_bounds *operands);
qp_dtype qp_result_dtype(qp_operation operation, const qp_operand *operands);

/* ---- On bare planes. Results wrap, and nothing broadcasts but a constant. ---- */

QP_INLINE qp_input qp_planes_input(qp_planes planes) {
    return (qp_input){.planes = planes};
}

QP_INLINE qp_input qp_constant_input(qp_wide value) {
    return (qp_input){.planes.type = qp_bounds_type((qp_bounds){value, value}), .constant = value};
}

qp_status qp_map_planes(const qp_backend *backend, qp_operation operation, qp_input a, qp_input b,
                        int64_t count, qp_planes out, qp_error *error);
qp_status qp_fill(const qp_backend *backend, qp_planes out, int64_t count, qp_wide value,
                  qp_error *error);
/* Whether a comparison holds for any element. */
qp_status qp_holds_anywhere(const qp_backend *backend, qp_operation comparison, qp_input a,
                            qp_input b, int64_t count, bool *out, qp_error *error);

/* ---- Common steps ---- */

/* One unsigned plane, set where the code is not zero. It may be a view. */
qp_status qp_truth_of(const qp_tensor *tensor, qp_tensor **out, qp_error *error);
/* The codes in a type that holds them. It may be a view. */
qp_status qp_widened(const qp_tensor *tensor, qp_code_type type, qp_tensor **out, qp_error *error);
/* 0 to count - 1. */
qp_status qp_positions(const qp_backend *backend, int64_t count, qp_tensor **out, qp_error *error);
/* Fails with QP_ERROR_OVERFLOW unless every code in the run is of the type. */
qp_status qp_check_codes_fit(const qp_tensor *tensor, int64_t first, int64_t count,
                             qp_code_type type, qp_error *error);
/* Fails with QP_ERROR_OVERFLOW, and names both types. */
qp_status qp_fail_misfit(qp_code_type needed, qp_code_type type, qp_error *error);

#endif
