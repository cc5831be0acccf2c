#include "cuda/launch.h"

static qp_status draw(const qp_random_job *job, qp_error *error) {
    return PRODUCE(random, job, job->out, job->count);
}

static qp_status matmul(const qp_matmul_job *job, qp_error *error) {
    return PRODUCE(matmul, job, job->out, job->batches * job->m * job->n);
}

const qp_backend qp_cuda_table = {
    .name = "cuda",
    .device = "cuda",
    .slab = 1 << 26,
    .allocate = qp_cuda_allocate,
    .release = qp_cuda_release,
    .upload = qp_cuda_upload,
    .download = qp_cuda_download,
    .copy_array = qp_cuda_copy_array,
    .pack = qp_cuda_pack,
    .unpack = qp_cuda_unpack,
    .dequantize = qp_cuda_dequantize,
    .collect_distinct = qp_cuda_collect_distinct,
    .weigh_columns = qp_cuda_weigh_columns,
    .survey = qp_cuda_survey,
    .quantize = qp_cuda_quantize,
    .map = qp_cuda_map,
    .copy = qp_cuda_copy,
    .fold = qp_cuda_fold,
    .tally = qp_cuda_tally,
    .gather = qp_cuda_gather,
    .scatter = qp_cuda_scatter,
    .select = qp_cuda_select,
    .sort = qp_cuda_sort,
    .random = draw,
    .matmul = matmul,
    .linear = qp_cuda_linear,
    .measure = qp_cuda_measure,
};

qp_status qp_cuda_backend(int gpu, const qp_backend **out, qp_error *error) {
    *out = &qp_cuda_table;
    return qp_cuda_open(gpu, error);
}
