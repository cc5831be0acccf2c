/* Gives the result of moving a tensor's codes the parameters that keep their values. Each call
 * takes a result with none, and fails with QP_ERROR_ARGUMENT where no parameters would be exact. */
#ifndef QP_OPS_CARRY_H
#define QP_OPS_CARRY_H

#include "ops/layout.h"

/* For a result whose elements came from anywhere. */
qp_status qp_carry_anywhere(const qp_tensor *source, qp_tensor *result, qp_error *error);
qp_status qp_carry_layout(const qp_tensor *source, const qp_layout *layout, qp_tensor *result,
                          qp_error *error);
/* For whole entries of some axes. The indices are in range. */
qp_status qp_carry_entries(const qp_tensor *source, qp_axes axes, const qp_tensor *indices,
                           qp_tensor *result, qp_error *error);
qp_status qp_carry_joined(const qp_tensor *const *sources, int64_t count, int axis,
                          qp_tensor *result, qp_error *error);

/* Fails unless the tensors give a code the same value, apart from any parameters per group. */
qp_status qp_check_same_scale(const qp_tensor *a, const qp_tensor *b, qp_error *error);

#endif
