/* Sums, products and extremes of lines, as steps of other operations. */
#ifndef QP_OPS_FOLD_H
#define QP_OPS_FOLD_H

#include "ops/map.h"

/* The type that holds the fold of up to `length` codes. A product goes by their actual range. */
qp_status qp_fold_type(qp_reduction reduction, const qp_tensor *tensor, int64_t length,
                       qp_code_type *out, qp_error *error);
/* Too wide a product is clamped instead. */
void qp_clamp_product(qp_fold_job *job, qp_code_type *type);
/* Takes one unsigned plane. */
qp_status qp_count_true(const qp_tensor *truth, int64_t *out, qp_error *error);

#endif
