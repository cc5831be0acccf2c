#include "ops/lookup.h"

#include "ops/carry.h"

void qp_lookup_drop(qp_lookup *lookup) {
    qp_tensor_drop(&lookup->indices);
}

static qp_status resolve_indices(const qp_tensor *indices, int64_t length, qp_tensor **out,
                                 qp_error *error) {
    QP_TRY(qp_check_integers(indices, error));
    qp_bounds bounds = qp_type_bounds(indices->planes.type);
    if (bounds.low < 0 || bounds.high >= length)
        QP_TRY(qp_measure(indices, &bounds, error));
    bool is_below = bounds.low < -length;
    if (indices->shape.size && (is_below || bounds.high >= length))
        return QP_FAIL(error, QP_ERROR_INDEX,
                       "the index %s%" PRIu64 " is out of range for a length of %" PRId64,
                       is_below ? "-" : "", (uint64_t)(is_below ? -bounds.low : bounds.high),
                       length);
    qp_tensor trimmed = qp_borrow(indices, 0, &indices->shape);
    trimmed.planes = qp_trim(indices->planes, bounds);
    if (bounds.low >= 0)
        return qp_tensor_share(&trimmed, out, error);
    qp_tensor sign = trimmed;
    sign.planes = qp_planes_select(trimmed.planes, trimmed.planes.type.bits - 1, 1);
    QP_TEMPORARY(lengths);
    QP_TRY(qp_binary(QP_AND, qp_of(&sign), qp_int(length), NULL, &lengths, error));
    return qp_binary(QP_ADD, qp_of(&trimmed), qp_of(lengths), QP_AS(qp_index_type(length)), out,
                     error);
}

qp_status qp_ravel_indices(const qp_tensor *const *indices, int ndim, const int64_t *dims,
                           qp_tensor **out, qp_error *error) {
    qp_shape shape;
    QP_TRY(qp_shape_init(&shape, ndim, dims, error));
    if (!ndim)
        return qp_full(0, NULL, qp_int(0), NULL, out, error);
    QP_TEMPORARY(total);
    for (int axis = 0; axis < ndim; axis++) {
        QP_TEMPORARY(own);
        QP_TEMPORARY(before);
        QP_TRY_IN(resolve_indices(indices[axis], dims[axis], &own, error), error, "axis %d", axis);
        const qp_result *how = QP_AS(qp_index_type(qp_shape_product(&shape, 0, axis + 1)));
        if (total)
            QP_TRY(qp_binary(QP_MULTIPLY, qp_of(total), qp_int(dims[axis]), how, &before, error));
        qp_tensor_drop(&total);
        QP_TRY(
            qp_binary(QP_ADD, qp_of(own), before ? qp_of(before) : qp_int(0), how, &total, error));
    }
    total->source_dtype = QP_INT64;
    *out = qp_tensor_take(&total);
    return QP_OK;
}

qp_status qp_lookup_entries(qp_lookup *lookup, const qp_tensor *table, qp_axes axes,
                            const qp_tensor *indices, qp_error *error) {
    QP_TRY(qp_check_device(indices, qp_backend_of(table), error));
    lookup->axes = axes;
    lookup->lines = qp_lines_along(&table->shape, axes);
    lookup->count = indices->shape.size;
    QP_TRY(qp_replace_axes(&table->shape, axes, indices->shape.ndim, indices->shape.dims,
                           &lookup->shape, error));
    return resolve_indices(indices, lookup->lines.length, &lookup->indices, error);
}

/* The flat positions of a shape's elements, with `along` for the indices on one axis. */
static qp_status ravel_along(const qp_shape *shape, int axis, const qp_tensor *along,
                             qp_tensor **out, qp_error *error) {
    const qp_backend *backend = qp_backend_of(along);
    qp_lines lines = qp_lines_along(shape, (qp_axes){axis, axis + 1});
    QP_TEMPORARY(before);
    QP_TEMPORARY(after);
    QP_TRY(qp_positions(backend, lines.outer, &before, error));
    QP_TRY(qp_positions(backend, lines.inner, &after, error));
    before->shape = after->shape = *shape;
    for (int i = 0; i < shape->ndim; i++) {
        before->shape.dims[i] = i < axis ? shape->dims[i] : 1;
        after->shape.dims[i] = i > axis ? shape->dims[i] : 1;
    }
    before->shape.size = lines.outer;
    after->shape.size = lines.inner;
    const qp_tensor *parts[] = {before, along, after};
    int64_t dims[] = {lines.outer, lines.length, lines.inner};
    return qp_ravel_indices(parts, lines.inner == 1 ? 2 : 3, dims, out, error);
}

qp_status qp_lookup_along(qp_lookup *lookup, const qp_tensor *table, int axis,
                          const qp_tensor *indices, qp_error *error) {
    qp_axes axes;
    QP_TRY(qp_read_axis(table, axis, &axes, error));
    int rank = axis == QP_ALL_AXES ? 1 : table->shape.ndim;
    if (indices->shape.ndim != rank)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "the indices have rank %d, and need rank %d",
                       indices->shape.ndim, rank);
    if (rank == 1)
        return qp_lookup_entries(lookup, table, axes, indices, error);
    QP_TRY(qp_check_device(indices, qp_backend_of(table), error));
    qp_shape own, shape = indices->shape;
    int64_t count = indices->shape.dims[axes.first];
    QP_TRY(qp_replace_axes(&table->shape, axes, 1, &count, &own, error));
    QP_TRY(qp_broadcast_with(&shape, &own, error));
    QP_TEMPORARY(resolved);
    if (!qp_shape_equal(&shape, &own)) {
        QP_TRY(ravel_along(&table->shape, axes.first, indices, &resolved, error));
        return qp_lookup_entries(lookup, table, (qp_axes){0, rank}, resolved, error);
    }
    *lookup = (qp_lookup){NULL, axes, qp_lines_along(&table->shape, axes), count, true, shape};
    QP_TRY(resolve_indices(indices, lookup->lines.length, &resolved, error));
    return qp_spread(resolved, &shape, &lookup->indices, error);
}

qp_status qp_lookup_points(qp_lookup *lookup, const qp_tensor *table, const qp_tensor *indices,
                           qp_error *error) {
    QP_TRY(qp_check_integers(indices, error));
    qp_shape shape = indices->shape;
    int64_t depth = shape.ndim ? shape.dims[shape.ndim - 1] : 0;
    if (depth < 1 || depth > table->shape.ndim)
        return QP_FAIL(error, QP_ERROR_ARGUMENT,
                       "indices of the shape %s name no positions in a tensor of rank %d",
                       qp_shape_format(&shape).text, table->shape.ndim);
    shape.ndim--;
    shape.size /= depth;
    QP_TEMPORARY(columns);
    QP_TEMPORARY(flat);
    QP_TRY(qp_crosswise(indices, (qp_lines){1, shape.size, depth}, &columns, error));
    qp_tensor coordinates[QP_MAX_RANK];
    const qp_tensor *list[QP_MAX_RANK];
    for (int i = 0; i < depth; i++) {
        coordinates[i] = qp_borrow(columns, i * shape.size, &shape);
        list[i] = &coordinates[i];
    }
    QP_TRY(qp_ravel_indices(list, (int)depth, table->shape.dims, &flat, error));
    return qp_lookup_entries(lookup, table, (qp_axes){0, (int)depth}, flat, error);
}

qp_status qp_lookup_flatten(qp_lookup *lookup, qp_error *error) {
    qp_lines lines = lookup->lines;
    qp_shape table = {
        3, lines.outer * lines.length * lines.inner, {lines.outer, lines.length, lines.inner}};
    if (lines.outer * lines.inner > 1) {
        QP_TEMPORARY(along);
        along = qp_tensor_take(&lookup->indices);
        bool own = lookup->per_element;
        along->shape = (qp_shape){
            3, along->shape.size, {own ? lines.outer : 1, lookup->count, own ? lines.inner : 1}};
        QP_TRY(ravel_along(&table, 1, along, &lookup->indices, error));
    }
    lookup->lines = (qp_lines){1, table.size, 1};
    lookup->count = lookup->shape.size;
    lookup->per_element = false;
    return QP_OK;
}

qp_index_job qp_lookup_job(const qp_lookup *lookup, qp_planes table, qp_planes items) {
    return (qp_index_job){table,         items,         lookup->indices->planes,
                          lookup->lines, lookup->count, lookup->per_element};
}
