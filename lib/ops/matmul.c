/* Exact products of matrices, and distances between their rows. */
#include "ops/layout.h"
#include "ops/map.h"

/* How many slabs of distances are held at once, on the way to the nearest. */
enum { DISTANCE_SLABS = 4 };

static qp_code_type product_type(const qp_matmul_job *job) {
    qp_bounds term = qp_bounds_product(qp_type_bounds(job->a.type), qp_type_bounds(job->b.type));
    qp_code_type type = qp_bounds_type(term);
    type.bits = (int)qp_min(type.bits, job->a.type.bits + job->b.type.bits);
    return qp_sum_type(type, job->k);
}

/* Adds the product to `total`, from plane `lowest` up. The back end's sums have 64 bits, so the
 * wider operand is halved until they are enough. */
static qp_status add_product(const qp_tensor *total, qp_matmul_job job, int lowest,
                             qp_error *error) {
    const qp_backend *backend = qp_backend_of(total);
    qp_code_type type = product_type(&job);
    if (type.bits > QP_MAX_BITS) {
        qp_planes *wider = job.a.type.bits > job.b.type.bits ? &job.a : &job.b, whole = *wider;
        int half = whole.type.bits / 2;
        *wider = qp_planes_select(whole, 0, half);
        QP_TRY(add_product(total, job, lowest, error));
        *wider = qp_planes_select(whole, half, whole.type.bits - half);
        return add_product(total, job, lowest + half, error);
    }
    QP_TEMPORARY(part);
    QP_TRY(qp_tensor_allocate(backend, &total->shape, type, QP_NO_DTYPE, &part, error));
    job.out = part->planes;
    QP_TRY(backend->matmul(&job, error));
    qp_planes high = qp_planes_select(total->planes, lowest, qp_tensor_bits(total) - lowest);
    return qp_map_planes(backend, QP_ADD, qp_planes_input(high), qp_planes_input(part->planes),
                         total->shape.size, high, error);
}

static qp_status compare_rows(qp_matmul_job job, const qp_tensor *result, qp_error *error) {
    const qp_backend *backend = qp_backend_of(result);
    job.out = result->planes;
    bool is_wide = job.out.type.bits > QP_MAX_BITS;
    if (!job.k || is_wide)
        QP_TRY(qp_fill(backend, job.out, result->shape.size, 0, error));
    if (!job.k || !result->shape.size)
        return QP_OK;
    return is_wide ? add_product(result, job, 0, error) : backend->matmul(&job, error);
}

/* The axes before an operand's matrix. */
static qp_shape batch_of(const qp_tensor *tensor) {
    qp_shape batch = tensor->shape;
    batch.ndim = (int)qp_max(batch.ndim - 2, 0);
    batch.size = qp_shape_product(&batch, 0, batch.ndim);
    return batch;
}

/* An operand's matrices as rows of k: one matrix, or one for each of the batch. */
static qp_status rows_of(const qp_tensor *tensor, const qp_shape *batch, qp_axis rows,
                         qp_axis along, qp_tensor **out, int64_t *step, qp_error *error) {
    qp_shape own = batch_of(tensor);
    qp_layout layout = {.ndim = 0};
    if (own.size != 1)
        QP_TRY(qp_layout_broadcast(&own, batch, &layout, error));
    for (int i = 0; i < layout.ndim; i++)
        layout.axes[i].from *= rows.length * along.length;
    layout.axes[layout.ndim++] = rows;
    layout.axes[layout.ndim++] = along;
    *step = own.size == 1 ? 0 : rows.length * along.length;
    return qp_laid_out(tensor, &layout, out, error);
}

static qp_status matmul_shape(const qp_tensor *a, const qp_tensor *b, qp_matmul_job *job,
                              qp_shape *batch, qp_shape *out, qp_error *error) {
    const qp_shape *x = &a->shape, *y = &b->shape;
    if (!x->ndim || !y->ndim || x->dims[x->ndim - 1] != y->dims[qp_max(y->ndim - 2, 0)])
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "cannot multiply matrices of the shapes %s and %s",
                       qp_shape_format(x).text, qp_shape_format(y).text);
    qp_shape other = batch_of(b);
    *batch = batch_of(a);
    QP_TRY(qp_broadcast_with(batch, &other, error));
    *job = (qp_matmul_job){.batches = batch->size, .m = 1, .n = 1, .k = x->dims[x->ndim - 1]};
    int64_t dims[2];
    int count = 0;
    if (x->ndim > 1)
        dims[count++] = job->m = x->dims[x->ndim - 2];
    if (y->ndim > 1)
        dims[count++] = job->n = y->dims[y->ndim - 1];
    return qp_replace_axes(batch, (qp_axes){batch->ndim, batch->ndim}, count, dims, out, error);
}

static qp_status begin_pair(qp_output *output, const qp_tensor *a, const qp_tensor *b,
                            const qp_result *how, qp_error *error) {
    QP_TRY(qp_check_integers(a, error));
    QP_TRY(qp_check_integers(b, error));
    QP_TRY(qp_output_begin(output, how, a, error));
    return qp_output_reads(output, b, error);
}

static qp_status trim_to_values(const qp_tensor *tensor, qp_planes *planes, qp_error *error) {
    qp_bounds actual;
    QP_TRY(qp_measure(tensor, &actual, error));
    *planes = qp_trim(*planes, actual);
    return QP_OK;
}

qp_status qp_matmul(const qp_tensor *a, const qp_tensor *b, const qp_result *how, qp_tensor **out,
                    qp_error *error) {
    QP_OUTPUT(output);
    qp_matmul_job job;
    qp_shape batch, shape;
    QP_TRY(begin_pair(&output, a, b, how, error));
    QP_TRY(matmul_shape(a, b, &job, &batch, &shape, error));
    QP_TEMPORARY(left);
    QP_TEMPORARY(right);
    QP_TRY(rows_of(a, &batch, (qp_axis){job.m, job.k, 0}, (qp_axis){job.k, 1, 0}, &left,
                   &job.a_step, error));
    QP_TRY(rows_of(b, &batch, (qp_axis){job.n, 1, 0}, (qp_axis){job.k, job.n, 0}, &right,
                   &job.b_step, error));
    job.a = left->planes;
    job.b = right->planes;
    if (!job.b_step) {
        job.m *= job.batches;
        job.batches = 1;
    }
    qp_code_type type = qp_output_modulus(&output, product_type(&job));
    if (type.bits > QP_MAX_BITS) {
        QP_TRY(trim_to_values(a, &job.a, error));
        QP_TRY(trim_to_values(b, &job.b, error));
        type = product_type(&job);
    }
    qp_dtype dtype = qp_result_dtype(QP_MULTIPLY, (qp_operand[]){qp_of(a), qp_of(b)});
    QP_TRY(qp_output_allocate(&output, &shape, type, dtype, error));
    QP_TRY(compare_rows(job, output.tensor, error));
    return qp_output_finish(&output, out, error);
}

/* Both operands in one type. */
typedef struct {
    qp_tensor *a, *b;
    qp_matmul_job job;
} row_sets;

static void row_sets_drop(row_sets *sets) {
    qp_tensor_free(sets->a);
    qp_tensor_free(sets->b);
}

static qp_status read_row_sets(const qp_tensor *a, const qp_tensor *b, row_sets *out,
                               qp_error *error) {
    if (a->shape.ndim != 2 || b->shape.ndim != 2 || a->shape.dims[1] != b->shape.dims[1])
        return QP_FAIL(error, QP_ERROR_ARGUMENT,
                       "distances need two matrices with rows of one length, not %s and %s",
                       qp_shape_format(&a->shape).text, qp_shape_format(&b->shape).text);
    qp_code_type type = qp_type_union(a->planes.type, b->planes.type);
    QP_TRY(qp_widened(a, type, &out->a, error));
    QP_TRY(qp_widened(b, type, &out->b, error));
    out->job = (qp_matmul_job){true,
                               out->a->planes,
                               out->b->planes,
                               .batches = 1,
                               .m = a->shape.dims[0],
                               .n = b->shape.dims[0],
                               .k = a->shape.dims[1]};
    return QP_OK;
}

qp_status qp_hamming(const qp_tensor *a, const qp_tensor *b, const qp_result *how, qp_tensor **out,
                     qp_error *error) {
    QP_OUTPUT(output);
    QP_SCOPED(row_sets_drop) row_sets sets = {.a = NULL};
    qp_shape shape;
    QP_TRY(begin_pair(&output, a, b, how, error));
    QP_TRY(read_row_sets(a, b, &sets, error));
    QP_TRY(qp_shape_init(&shape, 2, (int64_t[]){sets.job.m, sets.job.n}, error));
    QP_TRY(qp_output_allocate(&output, &shape, qp_index_type(sets.job.k + 1), QP_INT64, error));
    QP_TRY(compare_rows(sets.job, output.tensor, error));
    return qp_output_finish(&output, out, error);
}

static qp_status find_nearest(qp_matmul_job all, const qp_tensor *distances,
                              const qp_tensor *indices, qp_error *error) {
    const qp_backend *backend = qp_backend_of(distances);
    int64_t k = distances->shape.dims[1];
    int64_t rows = qp_min(qp_divide_up(DISTANCE_SLABS * backend->slab, all.n), all.m);
    qp_shape shape = qp_shape_of_matrix(rows, all.n);
    QP_TEMPORARY(slab);
    QP_TRY(qp_tensor_allocate(backend, &shape, distances->planes.type, QP_NO_DTYPE, &slab, error));
    for (int64_t first = 0; first < all.m; first += rows) {
        qp_matmul_job job = all;
        job.a = qp_planes_from(all.a, first * all.k);
        job.m = qp_min(rows, all.m - first);
        QP_TRY(compare_rows(job, slab, error));
        qp_sort_job sort = {slab->planes,
                            {job.m, all.n, 1},
                            k,
                            false,
                            qp_planes_from(distances->planes, first * k),
                            qp_planes_from(indices->planes, first * k)};
        QP_TRY(backend->sort(&sort, error));
    }
    return QP_OK;
}

qp_status qp_hamming_nearest(const qp_tensor *a, const qp_tensor *b, int64_t k,
                             qp_tensor **distances, qp_tensor **indices, qp_error *error) {
    QP_OUTPUT(output);
    QP_SCOPED(row_sets_drop) row_sets sets = {.a = NULL};
    QP_TEMPORARY(places);
    qp_shape shape;
    QP_TRY(begin_pair(&output, a, b, NULL, error));
    QP_TRY(read_row_sets(a, b, &sets, error));
    if (k < 0 || k > sets.job.n)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "cannot take %" PRId64 " of %" PRId64 " rows", k,
                       sets.job.n);
    QP_TRY(qp_shape_init(&shape, 2, (int64_t[]){sets.job.m, k}, error));
    QP_TRY(qp_output_allocate(&output, &shape, qp_index_type(sets.job.k + 1), QP_INT64, error));
    QP_TRY(qp_tensor_allocate(output.backend, &shape, qp_index_type(sets.job.n), QP_INT64, &places,
                              error));
    if (shape.size)
        QP_TRY(find_nearest(sets.job, output.tensor, places, error));
    *distances = qp_tensor_take(&output.tensor);
    *indices = qp_tensor_take(&places);
    return QP_OK;
}
