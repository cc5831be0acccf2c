#include "ops/layout.h"
#include "ops/output.h"

/* Either result may be NULL. */
static qp_status sort_lines(const qp_tensor *tensor, qp_lines lines, int64_t keep, bool descending,
                            const qp_tensor *values, const qp_tensor *indices, qp_error *error) {
    if (!tensor->shape.size || !keep || (!values && !indices))
        return QP_OK;
    QP_TEMPORARY(rows);
    QP_ROWS_OUTPUT(value_rows);
    QP_ROWS_OUTPUT(index_rows);
    qp_lines kept = {lines.outer, keep, lines.inner};
    QP_TRY(qp_crosswise(tensor, lines, &rows, error));
    QP_TRY(qp_rows_output_begin(&value_rows, values, kept, error));
    QP_TRY(qp_rows_output_begin(&index_rows, indices, kept, error));
    qp_sort_job job = {rows->planes,
                       {lines.outer * lines.inner, lines.length, 1},
                       keep,
                       descending,
                       value_rows.planes,
                       index_rows.planes};
    QP_TRY(qp_backend_of(tensor)->sort(&job, error));
    QP_TRY(qp_rows_output_finish(&value_rows, error));
    return qp_rows_output_finish(&index_rows, error);
}

/* With no `keep`, it keeps them all. */
static qp_status sort_and_keep(const qp_tensor *tensor, int axis, const int64_t *keep,
                               bool descending, const qp_result *how, qp_tensor **values,
                               qp_tensor **indices, qp_error *error) {
    qp_axes axes;
    qp_shape shape;
    QP_OUTPUT(output);
    QP_TEMPORARY(places);
    QP_TRY(qp_check_integers(tensor, error));
    QP_TRY(qp_read_axis(tensor, axis, &axes, error));
    QP_TRY(qp_output_begin(&output, how, tensor, error));
    qp_lines lines = qp_lines_along(&tensor->shape, axes);
    int64_t kept = keep ? *keep : lines.length;
    if (kept < 0 || kept > lines.length)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "cannot take %" PRId64 " of %" PRId64 " elements",
                       kept, lines.length);
    QP_TRY(qp_replace_axes(&tensor->shape, axes, 1, &kept, &shape, error));
    if (values || output.how.into)
        QP_TRY(
            qp_output_allocate(&output, &shape, tensor->planes.type, tensor->source_dtype, error));
    if (indices)
        QP_TRY(qp_tensor_allocate(output.backend, &shape, qp_index_type(lines.length), QP_INT64,
                                  &places, error));
    QP_TRY(sort_lines(tensor, lines, kept, descending, output.tensor, places, error));
    if (output.tensor)
        QP_TRY(qp_output_finish(&output, values, error));
    if (indices)
        *indices = qp_tensor_take(&places);
    return QP_OK;
}

qp_status qp_sort(const qp_tensor *tensor, int axis, bool descending, const qp_result *how,
                  qp_tensor **values, qp_tensor **indices, qp_error *error) {
    return sort_and_keep(tensor, axis, NULL, descending, how, values, indices, error);
}

qp_status qp_top_k(const qp_tensor *tensor, int axis, int64_t k, bool largest, qp_tensor **values,
                   qp_tensor **indices, qp_error *error) {
    return sort_and_keep(tensor, axis, &k, largest, NULL, values, indices, error);
}
