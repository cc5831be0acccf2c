/* Reductions and scans. */
#include "ops/fold.h"
#include "ops/layout.h"

enum {
    /* With fewer columns, a word of them is mostly empty, and lines are better turned into rows. */
    FEWEST_COLUMNS = 48,
    /* The same the other way, for many short lines. */
    SHORTEST_ROW = 128,
    MANY_LINES = 256,
    /* Narrower rows are first folded several side by side. */
    WIDE_ROW = 1 << 14
};

qp_status qp_fold_type(qp_reduction reduction, const qp_tensor *tensor, int64_t length,
                       qp_code_type *out, qp_error *error) {
    *out = reduction == QP_SUM ? qp_sum_type(tensor->planes.type, length) : tensor->planes.type;
    if (reduction != QP_PRODUCT)
        return QP_OK;
    qp_bounds actual;
    QP_TRY(qp_measure(tensor, &actual, error));
    qp_wide magnitude = qp_wide_max(-actual.low, actual.high);
    qp_wide most = qp_bounds_power((qp_bounds){0, magnitude}, (qp_bounds){0, length}).high;
    *out = qp_bounds_type((qp_bounds){actual.low < 0 ? -most : 0, most});
    return QP_OK;
}

void qp_clamp_product(qp_fold_job *job, qp_code_type *type) {
    job->clamps = job->reduction == QP_PRODUCT && type->bits > QP_MAX_BITS;
    if (job->clamps)
        *type = (qp_code_type){QP_CLAMPED_BITS, true};
}

/* How many rows to take as one, which leaves a second fold that is short beside the first. */
static int64_t rows_side_by_side(qp_lines lines) {
    int64_t most = qp_min(WIDE_ROW / lines.inner, lines.length / 16);
    while (most > 1 && lines.length % most)
        most--;
    return most;
}

static qp_status fold_as_columns(const qp_tensor *tensor, qp_fold_job job, qp_error *error) {
    QP_TEMPORARY(columns);
    qp_layout layout;
    qp_layout_lengthwise(job.lines, &layout);
    QP_TRY(qp_laid_out(tensor, &layout, &columns, error));
    job.in = columns->planes;
    job.lines = (qp_lines){1, job.lines.length, job.lines.outer * job.lines.inner};
    return qp_backend_of(tensor)->fold(&job, error);
}

static qp_status fold_as_rows(const qp_tensor *tensor, qp_fold_job job, const qp_tensor *values,
                              qp_error *error) {
    qp_lines lines = job.lines;
    QP_TEMPORARY(rows);
    QP_ROWS_OUTPUT(scanned);
    QP_TRY(qp_crosswise(tensor, lines, &rows, error));
    job.in = rows->planes;
    job.lines = (qp_lines){lines.outer * lines.inner, lines.length, 1};
    if (job.cumulative) {
        QP_TRY(qp_rows_output_begin(&scanned, values, lines, error));
        job.out = scanned.planes;
    }
    QP_TRY(qp_backend_of(tensor)->fold(&job, error));
    return qp_rows_output_finish(&scanned, error);
}

/* Where the order does not matter, shortens the job's lines. It may leave `*out` NULL. */
static qp_status fold_side_by_side(const qp_tensor *tensor, qp_fold_job *job, qp_tensor **out,
                                   qp_error *error) {
    qp_lines lines = job->lines;
    if (job->cumulative || job->indices.type.bits || job->reduction == QP_PRODUCT ||
        lines.inner == 1)
        return QP_OK;
    int64_t together = rows_side_by_side(lines);
    if (together < 2 || together * lines.inner < FEWEST_COLUMNS)
        return QP_OK;
    qp_fold_job first = *job;
    first.lines = (qp_lines){lines.outer, lines.length / together, together * lines.inner};
    qp_code_type type;
    QP_TRY(qp_fold_type(job->reduction, tensor, first.lines.length, &type, error));
    if (type.bits > QP_MAX_BITS)
        return QP_OK;
    qp_shape shape = qp_shape_of_vector(lines.outer * first.lines.inner);
    QP_TRY(qp_tensor_allocate(qp_backend_of(tensor), &shape, type, QP_NO_DTYPE, out, error));
    job->in = first.out = (*out)->planes;
    job->lines.length = together;
    return qp_backend_of(tensor)->fold(&first, error);
}

/* Either result may be NULL. */
static qp_status run_fold(const qp_tensor *tensor, qp_fold_job job, const qp_tensor *values,
                          const qp_tensor *indices, qp_error *error) {
    const qp_backend *backend = qp_backend_of(tensor);
    if (!tensor->shape.size)
        return values ? qp_fill(backend, values->planes, values->shape.size,
                                job.reduction == QP_PRODUCT || job.reduction == QP_MIN, error)
                      : QP_OK;
    job.in = tensor->planes;
    job.out = values ? values->planes : (qp_planes){0};
    job.indices = indices ? indices->planes : (qp_planes){0};
    QP_TEMPORARY(shortened);
    QP_TRY(fold_side_by_side(tensor, &job, &shortened, error));
    tensor = shortened ? shortened : tensor;
    qp_lines lines = job.lines;
    if (lines.inner >= FEWEST_COLUMNS)
        return backend->fold(&job, error);
    if (!job.cumulative && lines.length < SHORTEST_ROW && lines.outer * lines.inner >= MANY_LINES)
        return fold_as_columns(tensor, job, error);
    return lines.inner == 1 ? backend->fold(&job, error) : fold_as_rows(tensor, job, values, error);
}

/* A checked request. */
typedef struct {
    qp_fold_job job;
    qp_shape shape;
    qp_dtype dtype;
} folding;

static qp_status plan_fold(qp_reduction reduction, const qp_tensor *tensor, int axis,
                           bool cumulative, folding *out, qp_error *error) {
    qp_axes axes;
    QP_TRY(qp_check_integers(tensor, error));
    QP_TRY(qp_read_axis(tensor, axis, &axes, error));
    qp_lines lines = qp_lines_along(&tensor->shape, axes);
    if (!cumulative && !lines.length && reduction >= QP_MIN && reduction <= QP_MEAN)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "there is no %s of no elements",
                       reduction == QP_MEAN ? "mean" : "minimum or maximum");
    static const qp_reduction folds[QP_REDUCTION_END] = {
        [QP_PRODUCT] = QP_PRODUCT, [QP_MIN] = QP_MIN,    [QP_ARGMIN] = QP_MIN, [QP_ALL] = QP_MIN,
        [QP_MAX] = QP_MAX,         [QP_ARGMAX] = QP_MAX, [QP_ANY] = QP_MAX};
    out->job = (qp_fold_job){folds[reduction], .lines = lines, .cumulative = cumulative};
    qp_dtype own = qp_tensor_code_dtype(tensor);
    bool is_unsigned = own != QP_BOOL && !qp_dtype_is_signed_integer(own);
    out->dtype = reduction == QP_ANY || reduction == QP_ALL ? QP_BOOL
                 : reduction == QP_COUNT_NONZERO            ? QP_INT64
                 : reduction == QP_SUM || reduction == QP_PRODUCT
                     ? (is_unsigned ? QP_UINT64 : QP_INT64)
                     : own;
    return qp_replace_axes(&tensor->shape, axes, cumulative, &lines.length, &out->shape, error);
}

static qp_status fold_to(const qp_tensor *tensor, folding *plan, qp_output *output,
                         qp_error *error) {
    qp_code_type type;
    QP_TRY(qp_fold_type(plan->job.reduction, tensor, plan->job.lines.length, &type, error));
    if (plan->job.reduction == QP_SUM || plan->job.reduction == QP_PRODUCT)
        type = qp_output_modulus(output, type);
    qp_clamp_product(&plan->job, &type);
    QP_TRY(qp_output_allocate(output, &plan->shape, type, plan->dtype, error));
    return run_fold(tensor, plan->job, output->tensor, NULL, error);
}

static qp_status mean_to(const qp_tensor *tensor, folding *plan, qp_output *output,
                         qp_error *error) {
    QP_OUTPUT(sums);
    sums.backend = output->backend;
    QP_TRY(fold_to(tensor, plan, &sums, error));
    QP_TRY(qp_output_allocate(output, &plan->shape, tensor->planes.type, plan->dtype, error));
    return qp_map_planes(output->backend, QP_DIVIDE, qp_planes_input(sums.tensor->planes),
                         qp_constant_input(plan->job.lines.length), plan->shape.size,
                         output->tensor->planes, error);
}

qp_status qp_reduce(qp_reduction reduction, const qp_tensor *tensor, int axis, const qp_result *how,
                    qp_tensor **out, qp_error *error) {
    if ((unsigned)reduction >= QP_REDUCTION_END)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "%d is no qp_reduction", reduction);
    folding plan;
    QP_OUTPUT(output);
    QP_TRY(plan_fold(reduction, tensor, axis, false, &plan, error));
    QP_TRY(qp_output_begin(&output, how, tensor, error));
    QP_TEMPORARY(truth);
    if (reduction >= QP_ANY)
        QP_TRY(qp_truth_of(tensor, &truth, error));
    if (reduction == QP_ARGMIN || reduction == QP_ARGMAX) {
        QP_TRY(qp_output_allocate(&output, &plan.shape, qp_index_type(plan.job.lines.length),
                                  QP_INT64, error));
        QP_TRY(run_fold(tensor, plan.job, NULL, output.tensor, error));
    } else {
        QP_TRY((reduction == QP_MEAN ? mean_to : fold_to)(truth ? truth : tensor, &plan, &output,
                                                          error));
    }
    return qp_output_finish(&output, out, error);
}

qp_status qp_reduce_with_indices(qp_reduction reduction, const qp_tensor *tensor, int axis,
                                 qp_tensor **values, qp_tensor **indices, qp_error *error) {
    if (reduction != QP_MIN && reduction != QP_MAX)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "only QP_MIN and QP_MAX have indices");
    folding plan;
    QP_TRY(plan_fold(reduction, tensor, axis, false, &plan, error));
    const qp_backend *backend = qp_backend_of(tensor);
    QP_TEMPORARY(extremes);
    QP_TEMPORARY(places);
    QP_TRY(qp_tensor_allocate(backend, &plan.shape, tensor->planes.type, plan.dtype, &extremes,
                              error));
    QP_TRY(qp_tensor_allocate(backend, &plan.shape, qp_index_type(plan.job.lines.length), QP_INT64,
                              &places, error));
    QP_TRY(run_fold(tensor, plan.job, extremes, places, error));
    *values = qp_tensor_take(&extremes);
    *indices = qp_tensor_take(&places);
    return QP_OK;
}

qp_status qp_scan(qp_reduction reduction, const qp_tensor *tensor, int axis, const qp_result *how,
                  qp_tensor **out, qp_error *error) {
    if ((unsigned)reduction > QP_MAX)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "only a sum, product, minimum or maximum can run");
    folding plan;
    QP_OUTPUT(output);
    QP_TRY(plan_fold(reduction, tensor, axis, true, &plan, error));
    QP_TRY(qp_output_begin(&output, how, tensor, error));
    QP_TRY(fold_to(tensor, &plan, &output, error));
    return qp_output_finish(&output, out, error);
}

qp_status qp_count_true(const qp_tensor *truth, int64_t *out, qp_error *error) {
    QP_TEMPORARY(sum);
    qp_bounds count;
    QP_TRY(qp_reduce(QP_SUM, truth, QP_ALL_AXES, NULL, &sum, error));
    QP_TRY(qp_measure(sum, &count, error));
    *out = (int64_t)count.high;
    return QP_OK;
}

qp_status qp_extremes(const qp_tensor *tensor, qp_operand *least, qp_operand *greatest,
                      qp_error *error) {
    qp_bounds bounds;
    QP_TRY(qp_measure(tensor, &bounds, error));
    *least = qp_wide_operand(bounds.low);
    *greatest = qp_wide_operand(bounds.high);
    return QP_OK;
}

qp_status qp_histogram(const qp_tensor *tensor, qp_operand low, int64_t bins, const qp_result *how,
                       qp_tensor **out, qp_error *error) {
    qp_wide least;
    qp_shape shape;
    QP_OUTPUT(output);
    QP_TRY(qp_check_integers(tensor, error));
    QP_TRY(qp_read_scalar(low, "the first bin", &least, error));
    QP_TRY(qp_shape_init(&shape, 1, &bins, error));
    QP_TRY(qp_output_begin(&output, how, tensor, error));
    qp_bounds possible = qp_type_bounds(tensor->planes.type), actual = possible;
    int64_t count = tensor->shape.size;
    if (actual.low < least || actual.high >= least + bins)
        QP_TRY(qp_measure(tensor, &actual, error));
    if (count && (actual.low < least || actual.high >= least + bins))
        return QP_FAIL(error, QP_ERROR_INDEX, "an element lies %s the bins",
                       actual.low < least ? "below" : "above");
    QP_TRY(qp_output_allocate(&output, &shape, qp_index_type(count + 1), QP_INT64, error));
    if (!count) {
        QP_TRY(qp_fill(output.backend, output.tensor->planes, bins, 0, error));
        return qp_output_finish(&output, out, error);
    }
    qp_tally_job job = {QP_SUM, qp_trim(tensor->planes, actual), .count = count, .bins = bins,
                        .out = output.tensor->planes};
    QP_TEMPORARY(keys);
    if (qp_type_bounds(job.keys.type).low != least) {
        qp_code_type type = qp_bounds_type((qp_bounds){0, actual.high - least});
        QP_TRY(qp_binary(QP_SUBTRACT, qp_of(tensor), low, QP_AS(type), &keys, error));
        job.keys = keys->planes;
    }
    QP_TRY(output.backend->tally(&job, error));
    return qp_output_finish(&output, out, error);
}
