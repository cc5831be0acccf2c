/* Joining tensors, and cutting a flat one up again. */
#include "ops/carry.h"
#include "ops/map.h"

typedef struct {
    const qp_tensor *const *tensors;
    int64_t count;
    int axis; /* from 0, or QP_ALL_AXES */
    bool codes_only;
} joining;

static int64_t length_along(const joining *list, const qp_tensor *tensor) {
    return list->axis == QP_ALL_AXES ? tensor->shape.size : tensor->shape.dims[list->axis];
}

static qp_status joined_shape(const joining *list, qp_shape *out, qp_error *error) {
    const qp_shape *first = &list->tensors[0]->shape;
    int64_t length = 0;
    for (int64_t i = 0; i < list->count; i++) {
        const qp_shape *shape = &list->tensors[i]->shape;
        bool matches = list->axis == QP_ALL_AXES || shape->ndim == first->ndim;
        for (int axis = 0; list->axis != QP_ALL_AXES && matches && axis < first->ndim; axis++)
            matches = axis == list->axis || shape->dims[axis] == first->dims[axis];
        if (!matches)
            return QP_FAIL(error, QP_ERROR_ARGUMENT, "cannot join the shapes %s and %s on axis %d",
                           qp_shape_format(first).text, qp_shape_format(shape).text, list->axis);
        length = qp_min(length + length_along(list, list->tensors[i]), 2 * QP_MAX_ELEMENTS);
    }
    qp_axes axes;
    QP_TRY(qp_read_axis(list->tensors[0], list->axis, &axes, error));
    return qp_replace_axes(first, axes, 1, &length, out, error);
}

/* A narrower tensor takes a second job, whose planes all read its sign or a zero. */
static qp_status copy_parts(const joining *list, const qp_tensor *result, qp_error *error) {
    const qp_backend *backend = qp_backend_of(result);
    QP_SCOPED(qp_drop_memory) qp_copy_job *jobs = malloc(2 * list->count * sizeof *jobs);
    QP_SCOPED(qp_drop_memory) qp_axis *axes = malloc(4 * list->count * sizeof *axes);
    if (!jobs || !axes)
        return QP_FAIL_MEMORY(error);
    QP_TEMPORARY(zero);
    int64_t outer = list->axis == QP_ALL_AXES ? 1 : qp_shape_product(&result->shape, 0, list->axis);
    int64_t used = 0, at = 0, row = result->shape.size / outer;
    for (int64_t i = 0; i < list->count; i++) {
        qp_planes from = list->tensors[i]->planes, to = qp_planes_from(result->planes, at);
        int64_t run = list->tensors[i]->shape.size / outer, step = 1;
        int own = from.type.bits, extra = to.type.bits - own;
        at += run;
        for (int part = 0; part <= (extra > 0); part++) {
            if (part && !from.type.is_signed && !zero)
                QP_TRY(qp_positions(backend, 1, &zero, error));
            if (part) {
                step = from.type.is_signed;
                from = step ? qp_planes_select(from, own - 1, 1) : zero->planes;
                from.stride = 0;
                from.type.bits = extra;
            }
            qp_axis *pair = axes + 2 * used;
            pair[0] = (qp_axis){outer, run * step, row};
            pair[1] = (qp_axis){run, step, 1};
            jobs[used] =
                (qp_copy_job){from, qp_planes_select(to, part ? own : 0, from.type.bits), 2, pair};
            used += qp_copy_simplify(&jobs[used]);
        }
    }
    return backend->copy(jobs, used, error);
}

static qp_status join(const joining *list, const qp_result *how, qp_tensor **out, qp_error *error) {
    QP_OUTPUT(output);
    qp_tensor codes = qp_borrow_run(list->tensors[0], 0, 0);
    QP_TRY(qp_output_begin(&output, how, &codes, error));
    qp_code_type type = codes.planes.type;
    qp_dtype dtype = codes.source_dtype;
    for (int64_t i = 0; i < list->count; i++) {
        const qp_tensor *tensor = list->tensors[i];
        output.overlaps_input |= qp_overlaps(output.how.into, tensor);
        QP_TRY(list->codes_only ? qp_check_device(tensor, output.backend, error)
                                : qp_output_reads(&output, tensor, error));
        type = qp_type_union(type, tensor->planes.type);
        if (tensor->source_dtype != dtype)
            dtype = qp_wider_dtype(dtype, qp_tensor_code_dtype(tensor));
    }
    qp_shape shape;
    QP_TRY(joined_shape(list, &shape, error));
    QP_TRY(qp_output_allocate(&output, &shape, type, dtype, error));
    if (shape.size)
        QP_TRY(copy_parts(list, output.tensor, error));
    if (list->codes_only || output.how.bits)
        return qp_output_finish(&output, out, error);
    QP_TEMPORARY(result);
    QP_TRY(qp_output_finish(&output, &result, error));
    QP_TRY(qp_carry_joined(list->tensors, list->count, list->axis, result, error));
    if (qp_tensor_bits(result) + result->dropped > QP_MAX_BITS)
        return QP_FAIL(error, QP_ERROR_OVERFLOW, "the dropped planes leave no room for a sign");
    *out = qp_tensor_take(&result);
    return QP_OK;
}

static qp_status check_count(int64_t count, qp_error *error) {
    return count > 0 ? QP_OK : QP_FAIL(error, QP_ERROR_ARGUMENT, "there are no tensors to join");
}

qp_status qp_concatenate(const qp_tensor *const *tensors, int64_t count, int axis,
                         const qp_result *how, qp_tensor **out, qp_error *error) {
    QP_TRY(check_count(count, error));
    if (axis != QP_ALL_AXES)
        QP_TRY(qp_tensor_canonical_axis(tensors[0], axis, &axis, error));
    return join(&(joining){tensors, count, axis, false}, how, out, error);
}

qp_status qp_flatten(const qp_tensor *const *tensors, int64_t count, const qp_result *how,
                     qp_tensor **out, qp_error *error) {
    QP_TRY(check_count(count, error));
    if (count > 1)
        return join(&(joining){tensors, count, QP_ALL_AXES, true}, how, out, error);
    qp_tensor codes = qp_borrow_run(tensors[0], 0, tensors[0]->shape.size);
    return qp_slice(&codes, 0, NULL, how, out, error);
}

static qp_status view_like(const qp_tensor *flat, int64_t first, const qp_tensor *like,
                           qp_tensor **out, qp_error *error) {
    qp_code_type type = flat->planes.type;
    if ((like->level_count && !qp_type_equal(type, like->planes.type)) ||
        type.bits + like->dropped > QP_MAX_BITS)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "a template's %s rule out the flat tensor's type",
                       like->dropped ? "dropped planes" : "levels");
    if (qp_tensor_is_scaled(like))
        QP_TRY(qp_check_device(like, qp_backend_of(flat), error));
    QP_TEMPORARY(planes);
    qp_tensor run = qp_borrow(flat, first, &like->shape);
    QP_TRY(like->shape.size ? qp_tensor_share(&run, &planes, error)
                            : qp_tensor_copy(&run, &planes, error));
    QP_TRY(qp_tensor_share(like, out, error));
    qp_tensor_swap_planes(*out, planes);
    (*out)->quality = (qp_quality){0};
    return QP_OK;
}

qp_status qp_unflatten(const qp_tensor *flat, const qp_tensor *const *templates, int64_t count,
                       qp_tensor **out, qp_error *error) {
    QP_TRY(qp_check_integers(flat, error));
    int64_t total = 0;
    for (int64_t i = 0; i < count; i++)
        total = qp_min(total + templates[i]->shape.size, 2 * QP_MAX_ELEMENTS);
    if (total != flat->shape.size)
        return QP_FAIL(error, QP_ERROR_ARGUMENT,
                       "the flat tensor has %" PRId64 " elements, and the templates %" PRId64,
                       flat->shape.size, total);
    qp_status status = QP_OK;
    int64_t made = 0;
    for (int64_t first = 0; made < count; first += templates[made++]->shape.size)
        if ((status = view_like(flat, first, templates[made], &out[made], error)) != QP_OK)
            break;
    while (status != QP_OK && made)
        qp_tensor_drop(&out[--made]);
    return status;
}

/* All the indices, and then all the values. There is room for as many more. */
static const qp_tensor **list_members(const qp_sparse *tensors, int64_t count) {
    const qp_tensor **members = calloc(4 * qp_max(count, 1), sizeof(qp_tensor *));
    for (int64_t i = 0; members && i < count; i++) {
        members[i] = tensors[i].indices;
        members[count + i] = tensors[i].values;
    }
    return members;
}

qp_status qp_flatten_sparse(const qp_sparse *tensors, int64_t count, qp_sparse *out,
                            qp_error *error) {
    QP_SCOPED(qp_drop_memory) const qp_tensor **members = list_members(tensors, count);
    if (!members)
        return QP_FAIL_MEMORY(error);
    QP_TEMPORARY(indices);
    QP_TRY(qp_flatten(members, count, NULL, &indices, error));
    QP_TRY(qp_flatten(members + count, count, NULL, &out->values, error));
    out->indices = qp_tensor_take(&indices);
    return QP_OK;
}

qp_status qp_unflatten_sparse(qp_sparse flat, const qp_sparse *templates, int64_t count,
                              qp_sparse *out, qp_error *error) {
    count = qp_max(count, 0);
    QP_SCOPED(qp_drop_memory) const qp_tensor **members = list_members(templates, count);
    if (!members)
        return QP_FAIL_MEMORY(error);
    qp_tensor **indices = (qp_tensor **)members + 2 * count, **values = indices + count;
    QP_TRY(qp_unflatten(flat.indices, members, count, indices, error));
    qp_status status = qp_unflatten(flat.values, members + count, count, values, error);
    for (int64_t i = 0; i < count; i++)
        if (status == QP_OK)
            out[i] = (qp_sparse){indices[i], values[i]};
        else
            qp_tensor_free(indices[i]);
    return status;
}
