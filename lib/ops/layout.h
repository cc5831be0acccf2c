/* A layout picks some of a tensor's elements, in an order, as NumPy's strides do. */
#ifndef QP_OPS_LAYOUT_H
#define QP_OPS_LAYOUT_H

#include "ops/operands.h"

typedef struct qp_layout {
    int64_t first;
    int ndim;
    qp_axis axes[QP_MAX_AXES]; /* `from` steps through the tensor, and `to` is unused */
} qp_layout;

void qp_layout_of(const qp_shape *shape, qp_layout *out);
qp_status qp_layout_broadcast(const qp_shape *shape, const qp_shape *wider, qp_layout *out,
                              qp_error *error);
qp_status qp_layout_slice(const qp_shape *shape, int count, const qp_range *ranges, qp_layout *out,
                          qp_error *error);
/* The elements as [outer, inner, length]. */
void qp_layout_crosswise(qp_lines lines, qp_layout *out);
/* As [length, outer, inner]. */
void qp_layout_lengthwise(qp_lines lines, qp_layout *out);
qp_status qp_layout_shape(const qp_layout *layout, qp_shape *out, qp_error *error);
/* Whether its elements are neighbours, in the tensor's own order. */
bool qp_layout_is_run(const qp_layout *layout);

/* The layouts have the same lengths, and the target's picks no element twice. */
qp_status qp_layout_copy(const qp_backend *backend, qp_planes from, const qp_layout *source,
                         qp_planes to, const qp_layout *target, qp_error *error);
/* Copies the elements to a run. */
qp_status qp_layout_read(const qp_backend *backend, qp_planes from, const qp_layout *layout,
                         qp_planes to, qp_error *error);
qp_status qp_copy_run(const qp_backend *backend, qp_planes from, int64_t count, qp_planes to,
                      qp_error *error);

/* These give plain codes, which may be a view. */
qp_status qp_laid_out(const qp_tensor *tensor, const qp_layout *layout, qp_tensor **out,
                      qp_error *error);
qp_status qp_spread(const qp_tensor *tensor, const qp_shape *shape, qp_tensor **out,
                    qp_error *error);
qp_status qp_crosswise(const qp_tensor *tensor, qp_lines lines, qp_tensor **out, qp_error *error);

/* Planes for a step that writes lines as rows, where `target` wants them along a leading axis.
 * They are the target's own if the two orders are the same. The target may be NULL. */
typedef struct qp_rows_output {
    const qp_tensor *target;
    qp_lines lines;
    qp_tensor *buffer;
    qp_planes planes;
} qp_rows_output;

qp_status qp_rows_output_begin(qp_rows_output *rows, const qp_tensor *target, qp_lines lines,
                               qp_error *error);
qp_status qp_rows_output_finish(const qp_rows_output *rows, qp_error *error);
void qp_rows_output_drop(qp_rows_output *rows);
#define QP_ROWS_OUTPUT(name) QP_SCOPED(qp_rows_output_drop) qp_rows_output name = {.buffer = NULL}

#endif
