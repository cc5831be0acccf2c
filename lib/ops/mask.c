/* Reading and writing by mask. */
#include "ops/carry.h"
#include "ops/fold.h"
#include "ops/lookup.h"

static qp_status select_by(qp_selection selection, const qp_tensor *truth, qp_planes all,
                           const qp_tensor *chosen, qp_error *error) {
    qp_select_job job = {selection,      truth->planes,     all,
                         chosen->planes, truth->shape.size, chosen->shape.size};
    return chosen->shape.size ? qp_backend_of(truth)->select(&job, error) : QP_OK;
}

qp_status qp_flat_nonzero(const qp_tensor *mask, qp_tensor **out, qp_error *error) {
    QP_TEMPORARY(truth);
    QP_TEMPORARY(positions);
    int64_t count;
    QP_TRY(qp_truth_of(mask, &truth, error));
    QP_TRY(qp_count_true(truth, &count, error));
    qp_shape shape = qp_shape_of_vector(count);
    QP_TRY(qp_tensor_allocate(qp_backend_of(mask), &shape, qp_index_type(mask->shape.size),
                              QP_INT64, &positions, error));
    QP_TRY(select_by(QP_LOCATE, truth, (qp_planes){0}, positions, error));
    *out = qp_tensor_take(&positions);
    return QP_OK;
}

/* Takes the last of the axes off the positions. */
static qp_status peel_axis(const qp_shape *shape, int axis, qp_tensor **positions, qp_tensor **out,
                           qp_error *error) {
    QP_TEMPORARY(whole);
    whole = qp_tensor_take(positions);
    if (axis == 0) {
        *out = qp_tensor_take(&whole);
        return QP_OK;
    }
    qp_operand length = qp_int(shape->dims[axis]);
    QP_TRY(qp_binary(QP_DIVIDE, qp_of(whole), length,
                     QP_AS(qp_index_type(qp_shape_product(shape, 0, axis))), positions, error));
    const qp_result *how = QP_AS(qp_index_type(shape->dims[axis]));
    QP_TEMPORARY(starts);
    QP_TRY(qp_binary(QP_MULTIPLY, qp_of(*positions), length, how, &starts, error));
    return qp_binary(QP_SUBTRACT, qp_of(whole), qp_of(starts), how, out, error);
}

qp_status qp_nonzero(const qp_tensor *mask, qp_tensor **out, qp_error *error) {
    int ndim = mask->shape.ndim;
    if (!ndim)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "a tensor of rank 0 has no indices");
    QP_TEMPORARY(positions);
    QP_TRY(qp_flat_nonzero(mask, &positions, error));
    for (int axis = ndim - 1; axis >= 0; axis--) {
        qp_status status = peel_axis(&mask->shape, axis, &positions, &out[axis], error);
        for (int made = axis + 1; status != QP_OK && made < ndim; made++)
            qp_tensor_drop(&out[made]);
        QP_TRY(status);
    }
    return QP_OK;
}

static qp_status check_mask(const qp_tensor *tensor, const qp_tensor *mask, qp_error *error) {
    if (mask->shape.ndim > tensor->shape.ndim ||
        memcmp(mask->shape.dims, tensor->shape.dims, mask->shape.ndim * sizeof(int64_t)) != 0)
        return QP_FAIL(error, QP_ERROR_INDEX, "a mask of the shape %s does not match %s",
                       qp_shape_format(&mask->shape).text, qp_shape_format(&tensor->shape).text);
    return qp_check_device(mask, qp_backend_of(tensor), error);
}

static qp_status lookup_by_mask(qp_lookup *lookup, const qp_tensor *table, const qp_tensor *mask,
                                qp_error *error) {
    QP_TEMPORARY(positions);
    QP_TRY(qp_flat_nonzero(mask, &positions, error));
    return qp_lookup_entries(lookup, table, (qp_axes){0, mask->shape.ndim}, positions, error);
}

qp_status qp_mask_select(const qp_tensor *tensor, const qp_tensor *mask, const qp_result *how,
                         qp_tensor **out, qp_error *error) {
    QP_TRY(check_mask(tensor, mask, error));
    if (mask->shape.ndim < tensor->shape.ndim || tensor->groups.size) {
        QP_LOOKUP(lookup);
        QP_TRY(lookup_by_mask(&lookup, tensor, mask, error));
        return qp_lookup_read(&lookup, tensor, mask, how, out, error);
    }
    QP_OUTPUT(output);
    QP_TEMPORARY(truth);
    int64_t count;
    QP_TRY(qp_output_begin(&output, how, tensor, error));
    QP_TRY(qp_output_reads(&output, mask, error));
    QP_TRY(qp_truth_of(mask, &truth, error));
    QP_TRY(qp_count_true(truth, &count, error));
    qp_shape shape = qp_shape_of_vector(count);
    QP_TRY(qp_output_allocate(&output, &shape, tensor->planes.type, tensor->source_dtype, error));
    QP_TRY(qp_carry_anywhere(tensor, output.tensor, error));
    QP_TRY(select_by(QP_COMPRESS, truth, tensor->planes, output.tensor, error));
    return qp_output_finish(&output, out, error);
}

qp_status qp_mask_assign(qp_tensor *target, const qp_tensor *mask, qp_operand values,
                         qp_overflow overflow, qp_error *error) {
    QP_TRY(check_mask(target, mask, error));
    if (mask->shape.ndim < target->shape.ndim) {
        QP_LOOKUP(lookup);
        QP_TRY(lookup_by_mask(&lookup, target, mask, error));
        return qp_lookup_write(&lookup, target, values, QP_ASSIGN, overflow, error);
    }
    QP_TEMPORARY(given);
    QP_TEMPORARY(truth);
    QP_TRY(qp_values_to_assign(target, values, overflow, 1, &given, error));
    QP_TRY(qp_truth_of(mask, &truth, error));
    if (given->shape.size == 1) {
        given->shape.ndim = 0;
        qp_tensor codes = qp_borrow(target, 0, &target->shape);
        return qp_ternary(QP_WHERE, qp_of(truth), qp_of(given), qp_of(&codes), QP_INTO(&codes),
                          NULL, error);
    }
    int64_t count;
    QP_TEMPORARY(items);
    QP_TRY(qp_count_true(truth, &count, error));
    qp_shape shape = qp_shape_of_vector(count);
    QP_TRY(qp_spread(given, &shape, &items, error));
    QP_TRY(qp_separate(&truth, target, error));
    qp_tensor_mark_written(target);
    return select_by(QP_DEPOSIT, truth, target->planes, items, error);
}
