#include "cpu/cpu.h"

#include "core/strided.h"
#include "kernels/error_tally.h"
#include "kernels/steady_columns.h"

#define QUOTE(word) #word
#define EXPAND_QUOTE(word) QUOTE(word)

static qp_status allocate(size_t nbytes, qp_block *out, qp_error *error) {
    *out = (qp_block){qp_allocate(nbytes), NULL};
    return out->bytes ? QP_OK
                      : QP_FAIL(error, QP_ERROR_MEMORY, "out of memory for %zu bytes", nbytes);
}

static void release(qp_block block) {
    free(block.bytes);
}

static qp_status pack(const void *values, qp_dtype dtype, int64_t count, qp_planes out,
                      qp_span *span, qp_error *error) {
    (void)error;
    qp_span found = cpu_pack(values, dtype, count, out);
    if (span)
        *span = found;
    return QP_OK;
}

static qp_status unpack(qp_planes codes, int64_t count, qp_dtype dtype, void *out,
                        qp_error *error) {
    (void)error;
    cpu_unpack(codes, count, dtype, out);
    return QP_OK;
}

static qp_status dequantize(const qp_tensor *tensor, int64_t first, int64_t count, qp_dtype dtype,
                            void *out, qp_error *error) {
    (void)error;
    cpu_dequantize(tensor, first, count, dtype, out);
    return QP_OK;
}

static qp_status copy_array(const qp_array *array, int64_t count, void *out, qp_error *error) {
    (void)error;
    qp_copy_strided(array, 0, count, out);
    return QP_OK;
}

static qp_status weigh_columns(const qp_column_job *job, bool *any, qp_error *error) {
    (void)error;
    *any = false;
    for (int64_t group = 0; group < job->groups.shape[1]; group++)
        *any |= (job->out[group] = weigh_group(job, group)).weight > 0;
    return QP_OK;
}

static qp_status quantize(const qp_quantize_job *job, bool *encoded, qp_error *error) {
    (void)error;
    *encoded = job->method == QP_BY_STEP            ? cpu_encode_steps(job)
               : job->method != QP_BY_FITTING       ? cpu_encode_exactly(job)
               : job->groups.size <= QP_SHORT_GROUP ? cpu_fit_short_groups(job)
                                                    : cpu_fit_long_groups(job);
    for (int64_t row = 0, rows = *encoded && job->tally ? rows_in_run(job) : 0; row < rows; row++)
        tally_row(job, row, sum_row(job, row, job->tally), job->tally);
    return QP_OK;
}

const qp_backend ON_TARGET(backend) = {
    .name = EXPAND_QUOTE(QP_TARGET),
    .device = "cpu",
    .slab = 1 << 20,
    .allocate = allocate,
    .release = release,
    .copy_array = copy_array,
    .pack = pack,
    .unpack = unpack,
    .dequantize = dequantize,
    .collect_distinct = cpu_collect_distinct,
    .weigh_columns = weigh_columns,
    .survey = cpu_survey,
    .survey_steps = cpu_survey_steps,
    .quantize = quantize,
    .map = cpu_map,
    .copy = cpu_copy,
    .fold = cpu_fold,
    .tally = cpu_tally,
    .gather = cpu_gather,
    .scatter = cpu_scatter,
    .select = cpu_select,
    .sort = cpu_sort,
    .random = cpu_random,
    .matmul = cpu_matmul,
    .linear = cpu_linear,
    .measure = cpu_measure,
};
