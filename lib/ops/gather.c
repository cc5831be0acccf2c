/* Reading by index. */
#include "ops/carry.h"
#include "ops/lookup.h"

qp_status qp_lookup_read(const qp_lookup *lookup, const qp_tensor *table, const qp_tensor *given,
                         const qp_result *how, qp_tensor **out, qp_error *error) {
    QP_OUTPUT(output);
    QP_TRY(qp_output_begin(&output, how, table, error));
    QP_TRY(qp_output_reads(&output, given, error));
    QP_TRY(qp_output_allocate(&output, &lookup->shape, table->planes.type, table->source_dtype,
                              error));
    QP_TRY(lookup->per_element
               ? qp_carry_anywhere(table, output.tensor, error)
               : qp_carry_entries(table, lookup->axes, lookup->indices, output.tensor, error));
    qp_index_job job = qp_lookup_job(lookup, table->planes, output.tensor->planes);
    if (lookup->shape.size)
        QP_TRY(output.backend->gather(&job, error));
    return qp_output_finish(&output, out, error);
}

qp_status qp_take(const qp_tensor *tensor, int axis, const qp_tensor *indices, const qp_result *how,
                  qp_tensor **out, qp_error *error) {
    qp_axes axes;
    QP_LOOKUP(lookup);
    QP_TRY(qp_read_axis(tensor, axis, &axes, error));
    QP_TRY(qp_lookup_entries(&lookup, tensor, axes, indices, error));
    return qp_lookup_read(&lookup, tensor, indices, how, out, error);
}

qp_status qp_take_along_axis(const qp_tensor *tensor, int axis, const qp_tensor *indices,
                             const qp_result *how, qp_tensor **out, qp_error *error) {
    QP_LOOKUP(lookup);
    QP_TRY(qp_lookup_along(&lookup, tensor, axis, indices, error));
    return qp_lookup_read(&lookup, tensor, indices, how, out, error);
}

qp_status qp_gather_nd(const qp_tensor *tensor, const qp_tensor *indices, const qp_result *how,
                       qp_tensor **out, qp_error *error) {
    QP_LOOKUP(lookup);
    QP_TRY(qp_lookup_points(&lookup, tensor, indices, error));
    return qp_lookup_read(&lookup, tensor, indices, how, out, error);
}
