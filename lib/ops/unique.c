/* Distinct elements come from a histogram if their range is small. Everything else is sorted, and
 * then cut into runs. */
#include "ops/carry.h"
#include "ops/map.h"

/* The widest codes that get a bin each without a look at their range. */
enum { ALWAYS_BINNED_BITS = 8, ELEMENTS_PER_BIN = 4 };

typedef enum { VALUES, FIRST, INVERSE, COUNTS, PART_END } part;

typedef struct {
    bool wanted[PART_END];
    qp_tensor *parts[PART_END];
} findings;

static void findings_drop(findings *found) {
    for (part i = 0; i < PART_END; i++)
        qp_tensor_free(found->parts[i]);
}

/* The running count of the marks, less one. */
static qp_status rank_marks(const qp_tensor *marks, int64_t count, qp_tensor **out,
                            qp_error *error) {
    QP_TRY(qp_scan(QP_SUM, marks, 0, QP_AS(qp_index_type(count)), out, error));
    return qp_binary(QP_SUBTRACT, qp_of(*out), qp_int(1), QP_INTO(*out), NULL, error);
}

static qp_status first_of_each_bin(const qp_tensor *keys, int64_t bins, const qp_tensor *used,
                                   qp_tensor **out, qp_error *error) {
    const qp_backend *backend = qp_backend_of(keys);
    int64_t count = keys->shape.size;
    qp_shape shape = qp_shape_of_vector(bins);
    QP_TEMPORARY(positions);
    QP_TEMPORARY(firsts);
    QP_TRY(qp_positions(backend, count, &positions, error));
    QP_TRY(qp_tensor_allocate(backend, &shape, positions->planes.type, QP_INT64, &firsts, error));
    qp_tally_job job = {QP_MIN, keys->planes, positions->planes, count,
                        bins,   count - 1,    firsts->planes,    1};
    QP_TRY(backend->tally(&job, error));
    return qp_take(firsts, 0, used, NULL, out, error);
}

static qp_status find_by_histogram(const qp_tensor *elements, qp_bounds bounds, findings *found,
                                   qp_error *error) {
    int64_t bins = (int64_t)(bounds.high - bounds.low) + 1;
    qp_operand low = qp_wide_operand(bounds.low);
    QP_TEMPORARY(counts);
    QP_TEMPORARY(used);
    QP_TRY(qp_histogram(elements, low, bins, NULL, &counts, error));
    QP_TRY(qp_flat_nonzero(counts, &used, error));
    QP_TRY(qp_binary(QP_ADD, qp_of(used), low, QP_AS(elements->planes.type), &found->parts[VALUES],
                     error));
    if (found->wanted[COUNTS])
        QP_TRY(qp_take(counts, 0, used, NULL, &found->parts[COUNTS], error));
    if (!found->wanted[FIRST] && !found->wanted[INVERSE])
        return QP_OK;
    QP_TEMPORARY(keys);
    QP_TRY(qp_binary(QP_SUBTRACT, qp_of(elements), low, QP_AS(qp_index_type(bins)), &keys, error));
    if (found->wanted[FIRST])
        QP_TRY(first_of_each_bin(keys, bins, used, &found->parts[FIRST], error));
    if (!found->wanted[INVERSE] || used->shape.size == bins) {
        found->parts[INVERSE] = qp_tensor_take(&keys);
        return QP_OK;
    }
    QP_TEMPORARY(is_used);
    QP_TEMPORARY(ranks);
    QP_TRY(qp_truth_of(counts, &is_used, error));
    QP_TRY(rank_marks(is_used, used->shape.size, &ranks, error));
    return qp_take(ranks, 0, keys, NULL, &found->parts[INVERSE], error);
}

/* One mark for each row that differs from the one before, and for the first. */
static qp_status mark_starts(const qp_tensor *rows, qp_tensor **out, qp_error *error) {
    const qp_backend *backend = qp_backend_of(rows);
    int64_t length = rows->shape.dims[0], width = rows->shape.dims[1];
    qp_shape shape = qp_shape_of_vector(length);
    QP_TRY(qp_tensor_allocate(backend, &shape, qp_index_type(2), QP_BOOL, out, error));
    if (!length)
        return QP_OK;
    QP_TRY(qp_fill(backend, (*out)->planes, 1, 1, error));
    shape = width == 1 ? qp_shape_of_vector(length - 1) : qp_shape_of_matrix(length - 1, width);
    qp_tensor earlier = qp_borrow(rows, 0, &shape), later = qp_borrow(rows, width, &shape);
    qp_tensor marks = qp_borrow_run(*out, 1, length - 1);
    QP_TEMPORARY(differences);
    QP_TRY(qp_binary(QP_NOT_EQUAL, qp_of(&earlier), qp_of(&later),
                     width == 1 ? QP_INTO(&marks) : NULL, &differences, error));
    return width == 1 ? QP_OK : qp_reduce(QP_ANY, differences, 1, QP_INTO(&marks), NULL, error);
}

static qp_status run_lengths(const qp_tensor *starts, int64_t length, qp_tensor **out,
                             qp_error *error) {
    const qp_backend *backend = qp_backend_of(starts);
    QP_TRY(qp_tensor_allocate(backend, &starts->shape, qp_index_type(length + 1), QP_INT64, out,
                              error));
    int64_t last = starts->shape.size - 1;
    if (last < 0)
        return QP_OK;
    qp_planes planes = starts->planes;
    QP_TRY(qp_map_planes(backend, QP_SUBTRACT, qp_planes_input(qp_planes_from(planes, 1)),
                         qp_planes_input(planes), last, (*out)->planes, error));
    return qp_map_planes(backend, QP_SUBTRACT, qp_constant_input(length),
                         qp_planes_input(qp_planes_from(planes, last)), 1,
                         qp_planes_from((*out)->planes, last), error);
}

/* If there is an order, it gives each row's place before they were sorted. */
static qp_status find_runs(const qp_tensor *rows, const qp_tensor *order, findings *found,
                           qp_error *error) {
    int64_t length = rows->shape.dims[0];
    QP_TEMPORARY(marks);
    QP_TEMPORARY(starts);
    QP_TEMPORARY(ranks);
    QP_TRY(mark_starts(rows, &marks, error));
    bool by_mask = rows->shape.dims[1] == 1, wants_counts = found->wanted[COUNTS];
    if (!by_mask || found->wanted[FIRST] || wants_counts)
        QP_TRY(qp_flat_nonzero(marks, &starts, error));
    qp_tensor elements = qp_borrow_run(rows, 0, length);
    bool keeps_all = order && !by_mask && starts->shape.size == length;
    QP_TRY(by_mask     ? qp_mask_select(&elements, marks, NULL, &found->parts[VALUES], error)
           : keeps_all ? qp_tensor_share(rows, &found->parts[VALUES], error)
                       : qp_take(rows, 0, starts, NULL, &found->parts[VALUES], error));
    if (wants_counts)
        QP_TRY(run_lengths(starts, length, &found->parts[COUNTS], error));
    if (found->wanted[FIRST])
        QP_TRY(order ? qp_mask_select(order, marks, NULL, &found->parts[FIRST], error)
                     : qp_tensor_share(starts, &found->parts[FIRST], error));
    if (!found->wanted[INVERSE])
        return QP_OK;
    QP_TRY(rank_marks(marks, found->parts[VALUES]->shape.dims[0], &ranks, error));
    QP_TRY(qp_tensor_copy(ranks, &found->parts[INVERSE], error));
    return order ? qp_put(found->parts[INVERSE], 0, order, qp_of(ranks), QP_ASSIGN, QP_CHECK, error)
                 : QP_OK;
}

static qp_status find_elements(const qp_tensor *rows, findings *found, qp_error *error) {
    qp_tensor elements = qp_borrow_run(rows, 0, rows->shape.size);
    qp_bounds bounds = qp_type_bounds(rows->planes.type);
    bool is_narrow = qp_tensor_bits(rows) <= ALWAYS_BINNED_BITS;
    if (!is_narrow)
        QP_TRY(qp_measure(rows, &bounds, error));
    if (is_narrow || bounds.high - bounds.low < rows->shape.size / ELEMENTS_PER_BIN)
        return find_by_histogram(&elements, bounds, found, error);
    QP_TEMPORARY(sorted);
    QP_TEMPORARY(order);
    bool needs_order = found->wanted[FIRST] || found->wanted[INVERSE];
    QP_TRY(qp_sort(&elements, 0, false, NULL, &sorted, needs_order ? &order : NULL, error));
    sorted->shape = rows->shape;
    return find_runs(sorted, order, found, error);
}

static qp_status find_rows(const qp_tensor *rows, findings *found, qp_error *error) {
    const qp_backend *backend = qp_backend_of(rows);
    int64_t length = rows->shape.dims[0];
    qp_shape shape = qp_shape_of_vector(length);
    QP_TEMPORARY(order);
    QP_TEMPORARY(sorted);
    QP_TRY(qp_tensor_allocate(backend, &shape, qp_index_type(length), QP_INT64, &order, error));
    qp_sort_job job = {
        rows->planes, {1, length, rows->shape.dims[1]}, length, .indices = order->planes};
    QP_TRY(backend->sort(&job, error));
    QP_TRY(qp_take(rows, 0, order, NULL, &sorted, error));
    return find_runs(sorted, order, found, error);
}

/* Exchanges the first two axes of [outer, length, inner], and gives a matrix. */
static qp_status swap_leading(const qp_tensor *tensor, qp_lines lines, qp_tensor **out,
                              qp_error *error) {
    qp_layout layout;
    qp_layout_lengthwise(lines, &layout);
    QP_TRY(qp_laid_out(tensor, &layout, out, error));
    (*out)->shape = qp_shape_of_matrix(lines.length, lines.outer * lines.inner);
    return QP_OK;
}

qp_status qp_unique(const qp_tensor *tensor, int axis, bool consecutive, qp_unique_results results,
                    qp_error *error) {
    qp_axes axes;
    QP_TRY(qp_read_axis(tensor, axis, &axes, error));
    if (qp_group_count(&tensor->groups) > 1)
        QP_TRY(qp_check_integers(tensor, error));
    qp_tensor **outs[PART_END] = {results.values, results.first_indices, results.inverse,
                                  results.counts};
    QP_SCOPED(findings_drop) findings found = {.parts = {NULL}};
    for (part i = 0; i < PART_END; i++)
        found.wanted[i] = outs[i];
    qp_lines lines = qp_lines_along(&tensor->shape, axes);
    QP_TEMPORARY(rows);
    QP_TRY(swap_leading(tensor, lines, &rows, error));
    if (consecutive || !rows->shape.size)
        QP_TRY(find_runs(rows, NULL, &found, error));
    else
        QP_TRY((rows->shape.dims[1] == 1 ? find_elements : find_rows)(rows, &found, error));

    QP_TEMPORARY(distinct);
    distinct = qp_tensor_take(&found.parts[VALUES]);
    int64_t count = distinct->shape.dims[0];
    QP_TRY(swap_leading(distinct, (qp_lines){count, lines.outer, lines.inner}, &found.parts[VALUES],
                        error));
    qp_tensor *values = found.parts[VALUES];
    QP_TRY(qp_replace_axes(&tensor->shape, axes, 1, &count, &values->shape, error));
    values->source_dtype = tensor->source_dtype;
    QP_TRY(qp_carry_anywhere(tensor, values, error));
    if (results.inverse && axis == QP_ALL_AXES)
        found.parts[INVERSE]->shape = tensor->shape;
    for (part i = 0; i < PART_END; i++)
        if (outs[i]) {
            found.parts[i]->source_dtype = i == VALUES ? tensor->source_dtype : QP_INT64;
            *outs[i] = qp_tensor_take(&found.parts[i]);
        }
    return QP_OK;
}
