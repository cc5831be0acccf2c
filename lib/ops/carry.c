/* Parameters per group move by the same operations as codes. For that, an array of floats is seen
 * as one plane, with a row of bits for each row of groups. */
#include "ops/carry.h"

#include "ops/map.h"

#include <qplanes/codec.h>

static qp_status refuse(const qp_tensor *source, qp_error *error) {
    return QP_FAIL(error, QP_ERROR_ARGUMENT,
                   "the tensor has parameters for each group of %" PRId64
                   " elements, and this would break the groups up; use its codes, or dequantize it",
                   source->groups.size);
}

static int64_t float_bits(const qp_floats *floats) {
    return 8 * (int64_t)qp_dtype_size(floats->dtype);
}

static qp_tensor floats_as_plane(const qp_floats *floats, int64_t rows, int64_t columns) {
    qp_tensor plane = {floats->storage, .planes = {floats->data, 0, 0, {1, false}}};
    qp_shape shape = qp_shape_of_matrix(rows, columns * float_bits(floats));
    return qp_borrow(&plane, 0, &shape);
}

/* Gives the result everything but the parameters per group. */
static void carry_constants(const qp_tensor *source, qp_tensor *result) {
    result->source_dtype = source->source_dtype;
    result->dropped = source->dropped;
    result->folds = source->folds;
    result->levels = source->levels;
    result->level_count = source->level_count;
    qp_storage_retain(result->levels.storage);
    for (qp_role role = 0; role < QP_ROLE_END; role++)
        if (!qp_is_per_group(&source->params[role]))
            result->params[role].scalar = source->params[role].scalar;
}

/* A [rows, groups] matrix of one role: the nested tensor, or the bits of floats. */
typedef struct {
    qp_tensor *matrix;
    qp_dtype floats;
} parameter_matrix;

static qp_status read_matrix(const qp_tensor *source, qp_role role, bool as_floats,
                             parameter_matrix *out, qp_error *error) {
    const qp_parameter *parameter = &source->params[role];
    if (parameter->nested && !as_floats) {
        out->floats = QP_NO_DTYPE;
        return qp_tensor_share(parameter->nested, &out->matrix, error);
    }
    QP_SCOPED(qp_parameter_drop) qp_parameter decoded = {0};
    if (parameter->nested) {
        int64_t count = qp_group_count(&source->groups);
        QP_TRY(qp_floats_allocate(&decoded.array, qp_backend_of(source), QP_FLOAT32, count, error));
        QP_TRY(qp_dequantize(parameter->nested, 0, count, QP_FLOAT32, decoded.array.data, error));
        parameter = &decoded;
    }
    out->floats = parameter->array.dtype;
    qp_tensor plane =
        floats_as_plane(&parameter->array, source->groups.shape[0], source->groups.shape[1]);
    return qp_tensor_share(&plane, &out->matrix, error);
}

static qp_status adopt_matrix(parameter_matrix moved, qp_role role, qp_tensor *result,
                              qp_error *error) {
    qp_parameter *parameter = &result->params[role];
    if (!moved.floats)
        return qp_tensor_reshape(moved.matrix, 2, result->groups.shape, &parameter->nested, error);
    qp_planes plane = moved.matrix->planes;
    parameter->array =
        (qp_floats){moved.matrix->storage, plane.base + plane.offset / 8, moved.floats};
    qp_storage_retain(parameter->array.storage);
    return QP_OK;
}

/* Gives the result one role's parameter. */
typedef qp_status role_move(const void *context, qp_role role, bool as_floats, qp_tensor *result,
                            qp_error *error);

/* A nested tensor that cannot itself be moved is decoded, which changes no value. */
static qp_status move_roles(const qp_tensor *source, role_move *move, const void *context,
                            qp_tensor *result, qp_error *error) {
    for (qp_role role = 0; role < QP_ROLE_END; role++) {
        if (!qp_is_per_group(&source->params[role]))
            continue;
        qp_status status = move(context, role, false, result, error);
        QP_TRY(status == QP_ERROR_ARGUMENT ? move(context, role, true, result, error) : status);
    }
    return QP_OK;
}

/* Each row of the result has some neighbouring groups of a row of the source. */
typedef struct {
    const qp_tensor *source, *rows;
    int64_t first_group;
} picked_groups;

static qp_status pick_role(const void *context, qp_role role, bool as_floats, qp_tensor *result,
                           qp_error *error) {
    const picked_groups *picked = context;
    parameter_matrix own;
    QP_TRY(read_matrix(picked->source, role, as_floats, &own, error));
    QP_TEMPORARY(whole);
    whole = own.matrix;
    int64_t unit = own.floats ? 8 * (int64_t)qp_dtype_size(own.floats) : 1;
    int64_t end = picked->first_group + result->groups.shape[1];
    qp_range ranges[] = {{QP_OPEN, QP_OPEN, 1}, {picked->first_group * unit, end * unit, 1}};
    QP_TEMPORARY(rows);
    QP_TEMPORARY(groups);
    qp_tensor indices = qp_borrow_run(picked->rows, 0, picked->rows->shape.size);
    QP_TRY(qp_take(whole, 0, &indices, NULL, &rows, error));
    QP_TRY(qp_slice(rows, 2, ranges, NULL, &groups, error));
    return adopt_matrix((parameter_matrix){groups, own.floats}, role, result, error);
}

static qp_status pick_groups(picked_groups picked, int axis, int64_t size, qp_tensor *result,
                             qp_error *error) {
    carry_constants(picked.source, result);
    result->groups = qp_grouping_of(&result->shape, axis, size);
    return move_roles(picked.source, pick_role, &picked, result, error);
}

static bool needs_groups(const qp_tensor *source, const qp_tensor *result) {
    return source->groups.size && result->shape.size;
}

static bool is_uniform(const qp_tensor *source, const qp_tensor *result) {
    return !needs_groups(source, result) || qp_group_count(&source->groups) == 1;
}

qp_status qp_carry_anywhere(const qp_tensor *source, qp_tensor *result, qp_error *error) {
    if (!is_uniform(source, result))
        return refuse(source, error);
    if (!needs_groups(source, result)) {
        /* Anything else is a plain result, which may be the caller's own tensor. */
        if (qp_tensor_is_scaled(source))
            carry_constants(source, result);
        return QP_OK;
    }
    QP_TEMPORARY(only_row);
    QP_TRY(qp_positions(qp_backend_of(source), 1, &only_row, error));
    return pick_groups((picked_groups){source, only_row, 0}, 0, INT64_MAX, result, error);
}

/* The axis at which a shape has rows of that length, as near to `preferred` as there is one. */
static int axis_of_rows(const qp_shape *shape, int64_t columns, int preferred) {
    int found = -1;
    for (int axis = 0; axis <= shape->ndim && (found < 0 || axis <= preferred); axis++)
        if (qp_shape_product(shape, axis, shape->ndim) == columns)
            found = axis;
    return found;
}

qp_status qp_carry_layout(const qp_tensor *source, const qp_layout *layout, qp_tensor *result,
                          qp_error *error) {
    if (is_uniform(source, result))
        return qp_carry_anywhere(source, result, error);
    /* The last axes must be a run within a row, and the others must step by whole rows. */
    const qp_grouping *groups = &source->groups;
    int64_t column = layout->first % groups->columns, run = 1;
    qp_layout rows = *layout;
    for (; rows.ndim; rows.ndim--) {
        qp_axis last = rows.axes[rows.ndim - 1];
        if (last.length > 1 && (last.from != run || column + run * last.length > groups->columns))
            break;
        run *= last.length;
    }
    int column_axes = source->shape.ndim - groups->axis;
    int axis = axis_of_rows(&result->shape, run, result->shape.ndim - column_axes);
    bool is_exact =
        axis >= 0 && (column % groups->size == 0 || column % groups->size + run <= groups->size);
    rows.first /= groups->columns;
    for (int i = 0; i < rows.ndim; i++) {
        is_exact &= rows.axes[i].length == 1 || rows.axes[i].from % groups->columns == 0;
        rows.axes[i].from /= groups->columns;
    }
    if (!is_exact)
        return refuse(source, error);
    QP_TEMPORARY(all);
    QP_TEMPORARY(picked);
    QP_TRY(qp_positions(qp_backend_of(source), groups->shape[0], &all, error));
    QP_TRY(qp_laid_out(all, &rows, &picked, error));
    return pick_groups((picked_groups){source, picked, column / groups->size}, axis, groups->size,
                       result, error);
}

qp_status qp_carry_entries(const qp_tensor *source, qp_axes axes, const qp_tensor *indices,
                           qp_tensor *result, qp_error *error) {
    if (is_uniform(source, result))
        return qp_carry_anywhere(source, result, error);
    const qp_grouping *groups = &source->groups;
    qp_lines lines = qp_lines_along(&source->shape, axes);
    if (lines.inner % groups->columns)
        return refuse(source, error);
    QP_TEMPORARY(all);
    QP_TEMPORARY(picked);
    QP_TRY(qp_positions(qp_backend_of(source), groups->shape[0], &all, error));
    all->shape =
        (qp_shape){3, groups->shape[0], {lines.outer, lines.length, lines.inner / groups->columns}};
    qp_tensor flat = qp_borrow_run(indices, 0, indices->shape.size);
    QP_TRY(qp_take(all, 1, &flat, NULL, &picked, error));
    int preferred = result->shape.ndim - (source->shape.ndim - groups->axis);
    return pick_groups((picked_groups){source, picked, 0},
                       axis_of_rows(&result->shape, groups->columns, preferred), groups->size,
                       result, error);
}

static qp_status refuse_differing(qp_error *error) {
    return QP_FAIL(error, QP_ERROR_ARGUMENT,
                   "the tensors' parameters differ, so one tensor cannot hold the values of both; "
                   "use their codes, or dequantize them");
}

qp_status qp_check_same_scale(const qp_tensor *a, const qp_tensor *b, qp_error *error) {
    bool differ = a->dropped != b->dropped || a->level_count != b->level_count ||
                  a->levels.dtype != b->levels.dtype;
    for (qp_role role = 0; role < QP_ROLE_END; role++) {
        const qp_parameter *x = &a->params[role], *y = &b->params[role];
        differ |= qp_is_per_group(x) != qp_is_per_group(y) ||
                  (!qp_is_per_group(x) && x->scalar != y->scalar);
    }
    if (!differ && a->levels.data != b->levels.data) {
        qp_tensor x = floats_as_plane(&a->levels, 1, a->level_count);
        qp_tensor y = floats_as_plane(&b->levels, 1, b->level_count);
        QP_TRY(qp_holds_anywhere(qp_backend_of(a), QP_NOT_EQUAL, qp_planes_input(x.planes),
                                 qp_planes_input(y.planes), x.shape.size, &differ, error));
    }
    return differ ? refuse_differing(error) : QP_OK;
}

/* Each source's parameters are `outer` stretches, which the result takes in turn. */
typedef struct {
    const qp_tensor **sources;
    int64_t count, outer;
    qp_tensor **parts;
} joined_groups;

static void free_parts(const joined_groups *joined) {
    for (int64_t i = 0; joined->parts && i < joined->count; i++)
        qp_tensor_drop(&joined->parts[i]);
}

static void joined_groups_drop(joined_groups *joined) {
    free_parts(joined);
    free(joined->parts);
    free(joined->sources);
}

static qp_status join_role(const void *context, qp_role role, bool as_floats, qp_tensor *result,
                           qp_error *error) {
    const joined_groups *joined = context;
    qp_dtype floats = QP_NO_DTYPE;
    free_parts(joined);
    for (int64_t i = 0; i < joined->count; i++) {
        parameter_matrix own;
        QP_TRY(read_matrix(joined->sources[i], role, as_floats, &own, error));
        QP_TEMPORARY(matrix);
        matrix = own.matrix;
        if (i && own.floats != floats)
            return refuse_differing(error);
        floats = own.floats;
        int64_t columns = matrix->shape.dims[1];
        bool stacks =
            matrix->shape.dims[0] > joined->outer || result->groups.shape[0] > joined->outer;
        int64_t dims[] = {joined->outer, stacks ? matrix->shape.dims[0] / joined->outer : columns,
                          columns};
        QP_TRY(qp_tensor_reshape(matrix, stacks ? 3 : 2, dims, &joined->parts[i], error));
    }
    QP_TEMPORARY(all);
    QP_TRY(qp_concatenate((const qp_tensor *const *)joined->parts, joined->count, 1, NULL, &all,
                          error));
    return adopt_matrix((parameter_matrix){all, floats}, role, result, error);
}

/* An axis of one may count as rows or as columns, and rows can always be stacked. */
static int joined_group_axis(const qp_tensor *const *sources, int64_t count, int axis) {
    int group_axis = 0;
    for (int64_t i = 0; i < count; i++)
        if (sources[i]->shape.size)
            group_axis = (int)qp_max(group_axis, sources[i]->groups.axis);
    for (; group_axis <= axis; group_axis++)
        for (int64_t i = 0; i < count; i++)
            if (sources[i]->shape.dims[group_axis] > 1)
                return group_axis;
    return group_axis;
}

qp_status qp_carry_joined(const qp_tensor *const *sources, int64_t count, int axis,
                          qp_tensor *result, qp_error *error) {
    const qp_tensor *first = sources[0];
    for (int64_t i = 1; i < count && !first->shape.size; i++)
        first = sources[i];
    for (int64_t i = 0; i < count; i++)
        if (sources[i]->shape.size &&
            (qp_tensor_is_scaled(first) || qp_tensor_is_scaled(sources[i])))
            QP_TRY(qp_check_same_scale(first, sources[i], error));
    if (!needs_groups(first, result))
        return qp_carry_anywhere(first, result, error);
    QP_SCOPED(joined_groups_drop)
    joined_groups joined = {calloc(count, sizeof(qp_tensor *)), 0, 1,
                            calloc(count, sizeof(qp_tensor *))};
    if (!joined.sources || !joined.parts)
        return QP_FAIL_MEMORY(error);
    /* Side by side, every part of a row but the last must be whole groups. */
    qp_grouping groups =
        qp_grouping_of(&result->shape, joined_group_axis(sources, count, axis), first->groups.size);
    int64_t columns_before = 0;
    for (int64_t i = 0; i < count; i++) {
        const qp_tensor *source = sources[i];
        if (!source->shape.size)
            continue;
        qp_grouping own = qp_grouping_of(&source->shape, groups.axis, groups.size);
        if (axis == QP_ALL_AXES || axis > groups.axis || own.columns != source->groups.columns ||
            own.size != source->groups.size || columns_before % groups.size)
            return refuse(source, error);
        columns_before += axis == groups.axis ? own.columns : 0;
        joined.sources[joined.count++] = source;
    }
    joined.outer = qp_shape_product(&result->shape, 0, axis);
    carry_constants(first, result);
    result->groups = groups;
    return move_roles(first, join_role, &joined, result, error);
}
