/* Writing in place. Whatever can fail is done before the first write. */
#include "ops/carry.h"
#include "ops/fold.h"
#include "ops/lookup.h"

enum {
    /* A bin for each element of the target pays if at least one in this many gets a value. */
    SPARSEST_TALLY = 8,
    /* Shorter entries are updated element by element. */
    SHORTEST_ENTRY = 16,
    /* Shorter rows share one tally. */
    SHORTEST_TALLIED_ROW = 32
};

static qp_status check_target(const qp_tensor *target, qp_overflow overflow, qp_error *error) {
    QP_TRY(qp_check_overflow(overflow, error));
    return qp_check_writable(target, error);
}

/* As in NumPy, values may have extra leading axes of one. */
static void fit_rank(qp_shape *shape, int ndim) {
    while (shape->ndim > ndim && shape->dims[0] == 1)
        memmove(shape->dims, shape->dims + 1, --shape->ndim * sizeof shape->dims[0]);
}

qp_status qp_values_to_assign(const qp_tensor *target, qp_operand values, qp_overflow overflow,
                              int ndim, qp_tensor **out, qp_error *error) {
    QP_TRY(check_target(target, overflow, error));
    const qp_tensor *source = values.tensor;
    /* Codes can move between tensors that give them the same values. */
    if (source && qp_tensor_is_scaled(source) && qp_tensor_is_scaled(target) &&
        !target->groups.size) {
        QP_TRY(qp_check_same_scale(target, source, error));
    } else {
        QP_TRY(qp_check_integers(target, error));
        QP_TRY(qp_check_operand(values, error));
    }
    qp_code_type type = target->planes.type;
    qp_mapping cast = {QP_CAST,
                       {values},
                       {.bits = type.bits, .is_signed = type.is_signed, .overflow = overflow},
                       .backend = qp_backend_of(target)};
    if (source && qp_type_equal(source->planes.type, type) && !qp_overlaps(source, target)) {
        QP_TRY(qp_check_device(source, cast.backend, error));
        QP_TRY(qp_tensor_codes(source, out, error));
    } else {
        QP_TRY(qp_map(&cast, out, error));
    }
    fit_rank(&(*out)->shape, ndim);
    return QP_OK;
}

qp_status qp_slice_assign(qp_tensor *target, int count, const qp_range *ranges, qp_operand values,
                          qp_overflow overflow, qp_error *error) {
    qp_layout places, source;
    qp_shape shape;
    QP_TEMPORARY(codes);
    QP_TRY(qp_layout_slice(&target->shape, count, ranges, &places, error));
    QP_TRY(qp_layout_shape(&places, &shape, error));
    QP_TRY(qp_values_to_assign(target, values, overflow, shape.ndim, &codes, error));
    QP_TRY(qp_layout_broadcast(&codes->shape, &shape, &source, error));
    qp_tensor_mark_written(target);
    return qp_layout_copy(qp_backend_of(target), codes->planes, &source, target->planes, &places,
                          error);
}

static qp_status scatter(qp_lookup *lookup, qp_tensor *target, const qp_tensor *items,
                         qp_error *error) {
    QP_TRY(qp_separate(&lookup->indices, target, error));
    qp_index_job job = qp_lookup_job(lookup, target->planes, items->planes);
    qp_tensor_mark_written(target);
    return qp_backend_of(target)->scatter(&job, error);
}

/* How the values for one place are folded, and how that joins the old element. */
typedef struct {
    qp_reduction fold;
    qp_operation join;
    qp_overflow overflow;
} update_rule;

static qp_status update_by_tally(const qp_lookup *lookup, qp_tensor *target, const qp_tensor *items,
                                 update_rule rule, qp_code_type type, qp_error *error) {
    const qp_backend *backend = qp_backend_of(target);
    QP_TEMPORARY(totals);
    QP_TRY(qp_tensor_allocate(backend, &target->shape, type, QP_NO_DTYPE, &totals, error));
    qp_bounds bounds = qp_type_bounds(type);
    qp_wide neutral = rule.fold == QP_SUM ? 0 : rule.fold == QP_MIN ? bounds.high : bounds.low;
    qp_tally_job job = {rule.fold,      lookup->indices->planes, items->planes,
                        lookup->count,  lookup->lines.length,    (int64_t)neutral,
                        totals->planes, lookup->lines.outer};
    QP_TRY(backend->tally(&job, error));
    qp_result how = QP_OPTIONS(qp_result, .into = target, .overflow = rule.overflow);
    return qp_binary(rule.join, qp_of(target), qp_of(totals), &how, NULL, error);
}

/* Sorts the items by index, and folds each run of them. */
static qp_status fold_by_index(qp_lookup *lookup, const qp_tensor *items, update_rule rule,
                               qp_tensor **out, qp_error *error) {
    const qp_backend *backend = qp_backend_of(items);
    qp_lines lines = {lookup->lines.outer, lookup->count, lookup->lines.inner};
    QP_TEMPORARY(keys);
    QP_TEMPORARY(order);
    QP_TEMPORARY(sorted);
    QP_TEMPORARY(counts);
    QP_TEMPORARY(ends);
    QP_TRY(qp_sort(lookup->indices, QP_ALL_AXES, false, NULL, &keys, &order, error));
    qp_tensor rows = qp_borrow(
        items, 0, &(qp_shape){3, items->shape.size, {lines.outer, lines.length, lines.inner}});
    QP_TRY(qp_take(&rows, 1, order, NULL, &sorted, error));
    qp_tensor_drop(&lookup->indices);
    QP_TRY(qp_unique(keys, 0, true,
                     (qp_unique_results){.values = &lookup->indices, .counts = &counts}, error));
    QP_TRY(qp_scan(QP_SUM, counts, 0, QP_AS(qp_index_type(lines.length + 1)), &ends, error));
    lookup->count = counts->shape.size;
    qp_bounds longest;
    qp_code_type type;
    QP_TRY(qp_measure(counts, &longest, error));
    if (longest.high == 1) {
        *out = qp_tensor_take(&sorted);
        return QP_OK;
    }
    QP_TRY(qp_fold_type(rule.fold, sorted, (int64_t)longest.high, &type, error));
    qp_fold_job job = {rule.fold, sorted->planes, lines, .ends = ends->planes,
                       .segments = lookup->count};
    if (rule.fold == QP_PRODUCT && rule.overflow == QP_WRAP)
        type.bits = (int)qp_min(type.bits, QP_MAX_BITS);
    qp_clamp_product(&job, &type);
    qp_shape shape = qp_shape_of_vector(lines.outer * lookup->count * lines.inner);
    QP_TRY(qp_tensor_allocate_wide(backend, &shape, type, QP_NO_DTYPE, out, error));
    job.out = (*out)->planes;
    return backend->fold(&job, error);
}

static qp_status update_by_sorting(qp_lookup *lookup, qp_tensor *target, const qp_tensor *items,
                                   update_rule rule, qp_error *error) {
    QP_TEMPORARY(totals);
    QP_TEMPORARY(updated);
    QP_TRY(fold_by_index(lookup, items, rule, &totals, error));
    QP_TRY(qp_tensor_allocate(qp_backend_of(target), &totals->shape, target->planes.type,
                              QP_NO_DTYPE, &updated, error));
    qp_index_job job = qp_lookup_job(lookup, target->planes, updated->planes);
    QP_TRY(qp_backend_of(target)->gather(&job, error));
    qp_result how = QP_OPTIONS(qp_result, .into = updated, .overflow = rule.overflow);
    QP_TRY(qp_binary(rule.join, qp_of(updated), qp_of(totals), &how, NULL, error));
    return scatter(lookup, target, updated, error);
}

static qp_status accumulate(qp_lookup *lookup, qp_tensor *target, const qp_tensor *items,
                            update_rule rule, qp_error *error) {
    qp_lines lines = lookup->lines;
    bool is_dense = rule.fold != QP_PRODUCT && lookup->count * SPARSEST_TALLY >= lines.length;
    bool by_rows = lookup->per_element && lines.inner == 1 && lines.length >= SHORTEST_TALLIED_ROW;
    qp_code_type type = rule.fold != QP_SUM ? qp_type_union(items->planes.type, target->planes.type)
                        : rule.overflow == QP_WRAP ? target->planes.type
                                                   : qp_sum_type(items->planes.type, lookup->count);
    bool can_tally = is_dense && type.bits < QP_MAX_BITS;
    if (!(by_rows && can_tally) && (lookup->per_element || lines.inner < SHORTEST_ENTRY))
        QP_TRY(qp_lookup_flatten(lookup, error));
    if (can_tally && lookup->lines.inner == 1)
        return update_by_tally(lookup, target, items, rule, type, error);
    return update_by_sorting(lookup, target, items, rule, error);
}

static qp_status values_to_accumulate(const qp_tensor *target, qp_operand values,
                                      qp_overflow overflow, int ndim, qp_tensor **out,
                                      qp_error *error) {
    QP_TRY(check_target(target, overflow, error));
    QP_TRY(qp_check_integers(target, error));
    QP_TRY(qp_check_operand(values, error));
    if (!values.tensor)
        return qp_map(&(qp_mapping){QP_CAST, {values}, .backend = qp_backend_of(target)}, out,
                      error);
    QP_TRY(qp_check_device(values.tensor, qp_backend_of(target), error));
    QP_TRY(qp_tensor_codes(values.tensor, out, error));
    fit_rank(&(*out)->shape, ndim);
    return QP_OK;
}

qp_status qp_lookup_write(qp_lookup *lookup, qp_tensor *target, qp_operand values, qp_update update,
                          qp_overflow overflow, qp_error *error) {
    static const update_rule rules[] = {[QP_UPDATE_ADD] = {QP_SUM, .join = QP_ADD},
                                        [QP_UPDATE_MULTIPLY] = {QP_PRODUCT, .join = QP_MULTIPLY},
                                        [QP_UPDATE_MIN] = {QP_MIN, .join = QP_MINIMUM},
                                        [QP_UPDATE_MAX] = {QP_MAX, .join = QP_MAXIMUM}};
    if ((unsigned)update >= QP_COUNT(rules))
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "%d is no qp_update", update);
    QP_TEMPORARY(given);
    QP_TEMPORARY(items);
    QP_TRY((update == QP_ASSIGN ? qp_values_to_assign : values_to_accumulate)(
        target, values, overflow, lookup->shape.ndim, &given, error));
    QP_TRY(qp_spread(given, &lookup->shape, &items, error));
    if (!items->shape.size)
        return QP_OK;
    if (update == QP_ASSIGN)
        return scatter(lookup, target, items, error);
    update_rule rule = {rules[update].fold, rules[update].join, overflow};
    return accumulate(lookup, target, items, rule, error);
}

qp_status qp_put(qp_tensor *target, int axis, const qp_tensor *indices, qp_operand values,
                 qp_update update, qp_overflow overflow, qp_error *error) {
    qp_axes axes;
    QP_LOOKUP(lookup);
    QP_TRY(qp_read_axis(target, axis, &axes, error));
    QP_TRY(qp_lookup_entries(&lookup, target, axes, indices, error));
    return qp_lookup_write(&lookup, target, values, update, overflow, error);
}

qp_status qp_put_along_axis(qp_tensor *target, int axis, const qp_tensor *indices,
                            qp_operand values, qp_update update, qp_overflow overflow,
                            qp_error *error) {
    QP_LOOKUP(lookup);
    QP_TRY(qp_lookup_along(&lookup, target, axis, indices, error));
    return qp_lookup_write(&lookup, target, values, update, overflow, error);
}

qp_status qp_scatter_nd(qp_tensor *target, const qp_tensor *indices, qp_operand values,
                        qp_update update, qp_overflow overflow, qp_error *error) {
    QP_LOOKUP(lookup);
    QP_TRY(qp_lookup_points(&lookup, target, indices, error));
    return qp_lookup_write(&lookup, target, values, update, overflow, error);
}
