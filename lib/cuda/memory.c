/* Device memory, the ways to and from it, and CUB's workspaces. */
#include "cuda/launch.h"

#include <pthread.h>

enum { STAGING_BUFFERS = 4 };

qp_status qp_cuda_allocate(size_t nbytes, qp_block *out, qp_error *error) {
    void *bytes = NULL;
    QP_TRY_IN(CHECKED(qp_runtime_allocate(nbytes, &bytes, qp_get_stream())), error,
              "allocating %zu bytes", nbytes);
    *out = (qp_block){bytes, qp_get_stream()};
    return QP_OK;
}

/* Freeing fails only once the device has, which the next call reports. */
void qp_cuda_release(qp_block block) {
    qp_error *error = NULL;
    if (qp_order_streams(qp_get_stream(), block.stream, error) == QP_OK)
        CHECKED(qp_runtime_free(block.bytes, block.stream));
}

void qp_cuda_drop(qp_block *block) {
    if (block->bytes)
        qp_cuda_release(*block);
}

/* Pinned memory, and the event that follows its last upload. Both are made at their first use. */
typedef struct {
    pthread_mutex_t lock;
    void *bytes, *sent;
} staging_buffer;

static qp_status send_piece(staging_buffer *buffer, qp_filler *fill, void *context, int64_t offset,
                            int64_t nbytes, void *to, qp_error *error) {
    void *made = NULL;
    if (!buffer->bytes) {
        QP_TRY(CHECKED(qp_runtime_allocate_pinned(QP_UPLOAD_PIECE, &made)));
        buffer->bytes = made;
    }
    if (!buffer->sent) {
        QP_TRY(CHECKED(qp_runtime_make_event(&made)));
        buffer->sent = made;
    }
    QP_TRY(CHECKED(qp_runtime_wait_for(buffer->sent)));
    QP_TRY(fill(context, offset, nbytes, buffer->bytes, error));
    QP_TRY(CHECKED(qp_runtime_upload(buffer->bytes, nbytes, (char *)to + offset, qp_get_stream())));
    return CHECKED(qp_runtime_record(buffer->sent, qp_get_stream()));
}

qp_status qp_cuda_upload(qp_filler *fill, void *context, int64_t nbytes, void *to,
                         qp_error *error) {
    static staging_buffer buffers[STAGING_BUFFERS] = {
        [0 ... STAGING_BUFFERS - 1] = {.lock = PTHREAD_MUTEX_INITIALIZER}};
    static atomic_uint turn;
    for (int64_t offset = 0; offset < nbytes; offset += QP_UPLOAD_PIECE) {
        staging_buffer *buffer = &buffers[turn++ % STAGING_BUFFERS];
        pthread_mutex_lock(&buffer->lock);
        qp_status status = send_piece(buffer, fill, context, offset,
                                      qp_min(nbytes - offset, QP_UPLOAD_PIECE), to, error);
        pthread_mutex_unlock(&buffer->lock);
        QP_TRY(status);
    }
    return QP_OK;
}

qp_status qp_cuda_download(const void *from, size_t nbytes, void *to, qp_error *error) {
    return CHECKED(qp_runtime_download(from, nbytes, to, qp_get_stream()));
}

qp_status qp_cuda_scratch_of(const void *contents, size_t nbytes, qp_block *out, qp_error *error) {
    QP_TRY(qp_cuda_allocate(nbytes, out, error));
    return qp_transfer(qp_cpu_backend(), contents, nbytes, &qp_cuda_table, out->bytes, error);
}

qp_status qp_cuda_zeros(size_t nbytes, qp_block *out, qp_error *error) {
    QP_TRY(qp_cuda_allocate(nbytes, out, error));
    return CHECKED(qp_runtime_clear(out->bytes, nbytes, qp_get_stream()));
}

qp_status qp_cuda_read_flag(const uint32_t *flag, bool *out, qp_error *error) {
    uint32_t bits = 0;
    QP_TRY(qp_cuda_download(flag, sizeof bits, &bits, error));
    *out = bits;
    return QP_OK;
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
    QP_TRY(CHECKED(call(NULL, &size, __VA_ARGS__, qp_get_stream())));                              \
    QP_TRY(qp_cuda_allocate(size, &workspace, error));                                             \
    return CHECKED(call(workspace.bytes, &size, __VA_ARGS__, qp_get_stream()))

qp_status qp_cuda_sort_pairs(sort_buffers *pairs, int64_t count, int bits, qp_error *error) {
    WITH_WORKSPACE(qp_runtime_sort_pairs, pairs, count, bits);
}

qp_status qp_cuda_sum_before(int64_t *numbers, int64_t count, qp_error *error) {
    WITH_WORKSPACE(qp_runtime_sum_before, numbers, count);
}
