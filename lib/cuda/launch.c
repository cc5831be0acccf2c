/* The stream, errors, device memory, and the table. */
#include "cuda/launch.h"

static _Thread_local void *thread_stream;

void qp_set_stream(void *stream) {
    thread_stream = stream;
}

void *qp_cuda_stream(void) {
    return thread_stream;
}

qp_status qp_cuda_check(int code, qp_error *error) {
    if (!code)
        return QP_OK;
    qp_status status = qp_runtime_is_out_of_memory(code) ? QP_ERROR_MEMORY : QP_ERROR_DEVICE;
    return QP_FAIL(error, status, "CUDA: %s", qp_runtime_describe(code));
}

qp_status qp_cuda_check_device(qp_error *error) {
    static atomic_int first_used = -1;
    int current, first = -1, code = qp_runtime_device(&current);
    if (code)
        return QP_FAIL(error, QP_ERROR_DEVICE, "no GPU can be used: %s", qp_runtime_describe(code));
    if (!atomic_compare_exchange_strong(&first_used, &first, current) && first != current)
        return QP_FAIL(error, QP_ERROR_DEVICE,
                       "this process uses GPU %d, and the current one is %d", first, current);
    return QP_OK;
}

qp_status qp_cuda_allocate(size_t nbytes, qp_block *out, qp_error *error) {
    void *bytes = NULL;
    QP_TRY_IN(CHECKED(qp_runtime_allocate(nbytes, &bytes, thread_stream)), error,
              "allocating %zu bytes", nbytes);
    *out = (qp_block){bytes, thread_stream};
    return QP_OK;
}

/* Freeing fails only once the device has, which the next call reports. */
static void release(qp_block block) {
    qp_cuda_check(qp_runtime_free(block.bytes, block.stream), NULL);
}

void qp_cuda_drop(qp_block *block) {
    if (block->bytes)
        release(*block);
}

static qp_status upload(const void *from, size_t nbytes, void *to, qp_error *error) {
    return CHECKED(qp_runtime_upload(from, nbytes, to, thread_stream));
}

qp_status qp_cuda_download(const void *from, size_t nbytes, void *to, qp_error *error) {
    return CHECKED(qp_runtime_download(from, nbytes, to, thread_stream));
}

qp_status qp_cuda_scratch_of(const void *contents, size_t nbytes, qp_block *out, qp_error *error) {
    QP_TRY(qp_cuda_allocate(nbytes, out, error));
    return upload(contents, nbytes, out->bytes, error);
}

qp_status qp_cuda_allocate_pairs(int64_t count, sort_buffers *pairs, qp_block *memory,
                                 qp_error *error) {
    QP_TRY(qp_cuda_allocate(4 * count * sizeof(uint64_t), memory, error));
    uint64_t *all = memory->bytes;
    *pairs = (sort_buffers){all, all + count, all + 2 * count, all + 3 * count};
    return QP_OK;
}

/* Calls once for the size of the workspace, and again to do the work. */
#define WITH_WORKSPACE(call, ...)                                                                  \
    size_t size = 0;                                                                               \
    SCRATCH(workspace);                                                                            \
    QP_TRY(CHECKED(call(NULL, &size, __VA_ARGS__, thread_stream)));                                \
    QP_TRY(qp_cuda_allocate(size, &workspace, error));                                             \
    return CHECKED(call(workspace.bytes, &size, __VA_ARGS__, thread_stream))

qp_status qp_cuda_sort_pairs(sort_buffers *pairs, int64_t count, int bits, qp_error *error) {
    WITH_WORKSPACE(qp_runtime_sort_pairs, pairs, count, bits);
}

qp_status qp_cuda_sum_before(int64_t *numbers, int64_t count, qp_error *error) {
    WITH_WORKSPACE(qp_runtime_sum_before, numbers, count);
}

static qp_status draw(const qp_random_job *job, qp_error *error) {
    return PRODUCE(random, job, job->out, job->count);
}

static qp_status matmul(const qp_matmul_job *job, qp_error *error) {
    return PRODUCE(matmul, job, job->out, job->batches * job->m * job->n);
}

qp_status qp_cuda_backend(const qp_backend **out, qp_error *error) {
    static const qp_backend table = {
        .name = "cuda",
        .device = "cuda",
        .slab = 1 << 26,
        .allocate = qp_cuda_allocate,
        .release = release,
        .upload = upload,
        .download = qp_cuda_download,
        .pack = qp_cuda_pack,
        .unpack = qp_cuda_unpack,
        .dequantize = qp_cuda_dequantize,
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
        .measure = qp_cuda_measure,
    };
    *out = &table;
    return qp_cuda_check_device(error);
}
