/* Checked indices into a tensor, for reading or for writing. */
#ifndef QP_OPS_LOOKUP_H
#define QP_OPS_LOOKUP_H

#include "ops/map.h"

typedef struct qp_lookup {
    qp_tensor *indices; /* in range, and not negative */
    qp_axes axes;
    qp_lines lines;
    int64_t count;
    bool per_element;
    qp_shape shape; /* of the items */
} qp_lookup;

void qp_lookup_drop(qp_lookup *lookup);
#define QP_LOOKUP(name) QP_SCOPED(qp_lookup_drop) qp_lookup name = {.indices = NULL}

/* As qp_take, qp_take_along_axis and qp_gather_nd read their arguments. */
qp_status qp_lookup_entries(qp_lookup *lookup, const qp_tensor *table, qp_axes axes,
                            const qp_tensor *indices, qp_error *error);
qp_status qp_lookup_along(qp_lookup *lookup, const qp_tensor *table, int axis,
                          const qp_tensor *indices, qp_error *error);
qp_status qp_lookup_points(qp_lookup *lookup, const qp_tensor *table, const qp_tensor *indices,
                           qp_error *error);
/* Changes to one index for each item, into the flat table. */
qp_status qp_lookup_flatten(qp_lookup *lookup, qp_error *error);

qp_index_job qp_lookup_job(const qp_lookup *lookup, qp_planes table, qp_planes items);
/* `given` is the caller's tensor of indices. */
qp_status qp_lookup_read(const qp_lookup *lookup, const qp_tensor *table, const qp_tensor *given,
                         const qp_result *how, qp_tensor **out, qp_error *error);
qp_status qp_lookup_write(qp_lookup *lookup, qp_tensor *target, qp_operand values, qp_update update,
                          qp_overflow overflow, qp_error *error);

/* Checks an assignment, and gives its values in the target's type and apart from it. */
qp_status qp_values_to_assign(const qp_tensor *target, qp_operand values, qp_overflow overflow,
                              int ndim, qp_tensor **out, qp_error *error);

#endif
