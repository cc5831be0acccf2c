/* The back end's primitives, and the checked calls that they are made of. */
#ifndef QP_CUDA_LAUNCH_H
#define QP_CUDA_LAUNCH_H

#include "core/backend.h"
#include "cuda/runtime.h"

void *qp_cuda_stream(void);
/* Fails if the thread's current GPU is not the one that the library first used. */
qp_status qp_cuda_check_device(qp_error *error);
qp_status qp_cuda_check(int code, qp_error *error);

/* These use the caller's `error`. */
#define CHECKED(call)                                                                              \
    (qp_cuda_check_device(error) == QP_OK ? qp_cuda_check(call, error) : QP_ERROR_DEVICE)
#define LAUNCH(name, arguments, threads)                                                           \
    CHECKED(qp_runtime_##name(arguments, threads, qp_cuda_stream()))
#define PRODUCE(name, arguments, out, count)                                                       \
    CHECKED(qp_runtime_##name(arguments, out, count, qp_cuda_stream()))

qp_status qp_cuda_allocate(size_t nbytes, qp_block *out, qp_error *error);
qp_status qp_cuda_download(const void *from, size_t nbytes, void *to, qp_error *error);
/* Memory that lasts until the work queued within its scope is done. */
void qp_cuda_drop(qp_block *block);
#define SCRATCH(name) QP_SCOPED(qp_cuda_drop) qp_block name = {NULL, NULL}
qp_status qp_cuda_scratch_of(const void *contents, size_t nbytes, qp_block *out, qp_error *error);

qp_status qp_cuda_allocate_pairs(int64_t count, sort_buffers *pairs, qp_block *memory,
                                 qp_error *error);
qp_status qp_cuda_sort_pairs(sort_buffers *pairs, int64_t count, int bits, qp_error *error);
qp_status qp_cuda_sum_before(int64_t *numbers, int64_t count, qp_error *error);

qp_status qp_cuda_pack(const void *values, qp_dtype dtype, int64_t count, qp_planes out,
                       qp_span *span, qp_error *error);
qp_status qp_cuda_unpack(qp_planes codes, int64_t count, qp_dtype dtype, void *out,
                         qp_error *error);
qp_status qp_cuda_dequantize(const qp_tensor *tensor, int64_t first, int64_t count, qp_dtype dtype,
                             void *out, qp_error *error);
qp_status qp_cuda_map(const qp_map_job *job, qp_error *error);
qp_status qp_cuda_copy(const qp_copy_job *jobs, int64_t count, qp_error *error);
qp_status qp_cuda_fold(const qp_fold_job *job, qp_error *error);
qp_status qp_cuda_tally(const qp_tally_job *job, qp_error *error);
qp_status qp_cuda_gather(const qp_index_job *job, qp_error *error);
qp_status qp_cuda_scatter(const qp_index_job *job, qp_error *error);
qp_status qp_cuda_select(const qp_select_job *job, qp_error *error);
qp_status qp_cuda_sort(const qp_sort_job *job, qp_error *error);
qp_status qp_cuda_measure(qp_planes codes, int64_t count, qp_bounds *out, qp_error *error);

#endif
