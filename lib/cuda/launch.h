/* The back end's primitives, and the checked calls that they are made of. */
#ifndef QP_CUDA_LAUNCH_H
#define QP_CUDA_LAUNCH_H

#include "core/backend.h"
#include "cuda/runtime.h"

#include <qplanes/device.h>

extern const qp_backend qp_cuda_table;

/* Chooses the process's GPU, or checks the choice. -1 means that one, or else the current one. */
qp_status qp_cuda_open(int gpu, qp_error *error);
/* They make that GPU the current one for a call, and turn its result into a status. */
int qp_cuda_enter(void);
qp_status qp_cuda_leave(int code, qp_error *error);

/* These use the caller's `error`. */
#define CHECKED(call) qp_cuda_leave(qp_cuda_enter() ?: (call), error)
#define LAUNCH(name, arguments, threads)                                                           \
    ((threads) > 0 ? CHECKED(qp_runtime_##name(arguments, threads, qp_get_stream())) : QP_OK)
#define PRODUCE(name, arguments, out, count)                                                       \
    ((count) > 0 ? CHECKED(qp_runtime_##name(arguments, out, count, qp_get_stream())) : QP_OK)

void qp_cuda_release(qp_block block);
qp_status qp_cuda_upload(qp_filler *fill, void *context, int64_t nbytes, void *to, qp_error *error);
qp_status qp_cuda_allocate(size_t nbytes, qp_block *out, qp_error *error);
qp_status qp_cuda_download(const void *from, size_t nbytes, void *to, qp_error *error);
/* Memory that lasts until the work queued within its scope is done. */
void qp_cuda_drop(qp_block *block);
#define SCRATCH(name) QP_SCOPED(qp_cuda_drop) qp_block name = {NULL, NULL}
qp_status qp_cuda_scratch_of(const void *contents, size_t nbytes, qp_block *out, qp_error *error);
qp_status qp_cuda_zeros(size_t nbytes, qp_block *out, qp_error *error);
qp_status qp_cuda_read_flag(const uint32_t *flag, bool *out, qp_error *error);

qp_status qp_cuda_allocate_pairs(int64_t count, sort_buffers *pairs, qp_block *memory,
                                 qp_error *error);
qp_status qp_cuda_sort_pairs(sort_buffers *pairs, int64_t count, int bits, qp_error *error);
qp_status qp_cuda_sum_before(int64_t *numbers, int64_t count, qp_error *error);

/* What the kernels need to decode a tensor to float32, and whether 32 values at a time will do. */
dequantize_arguments qp_cuda_describe(const qp_tensor *tensor);
bool qp_cuda_decodes_by_blocks(const qp_tensor *tensor, int64_t first, qp_dtype dtype);

qp_status qp_cuda_copy_array(const qp_array *array, int64_t count, void *out, qp_error *error);
qp_status qp_cuda_pack(const void *values, qp_dtype dtype, int64_t count, qp_planes out,
                       qp_span *span, qp_error *error);
qp_status qp_cuda_unpack(qp_planes codes, int64_t count, qp_dtype dtype, void *out,
                         qp_error *error);
qp_status qp_cuda_dequantize(const qp_tensor *tensor, int64_t first, int64_t count, qp_dtype dtype,
                             void *out, qp_error *error);
qp_status qp_cuda_collect_distinct(qp_feed *feed, qp_value_set *found, qp_error *error);
qp_status qp_cuda_weigh_columns(const qp_column_job *job, bool *any, qp_error *error);
qp_status qp_cuda_survey(const qp_quantize_job *job, qp_survey *survey, qp_error *error);
qp_status qp_cuda_encode_exactly(const qp_quantize_job *job, bool *encoded, qp_error *error);
qp_status qp_cuda_quantize(const qp_quantize_job *job, bool *encoded, qp_error *error);
qp_status qp_cuda_map(const qp_map_job *job, qp_error *error);
qp_status qp_cuda_copy(const qp_copy_job *jobs, int64_t count, qp_error *error);
qp_status qp_cuda_fold(const qp_fold_job *job, qp_error *error);
qp_status qp_cuda_tally(const qp_tally_job *job, qp_error *error);
qp_status qp_cuda_gather(const qp_index_job *job, qp_error *error);
qp_status qp_cuda_scatter(const qp_index_job *job, qp_error *error);
qp_status qp_cuda_select(const qp_select_job *job, qp_error *error);
qp_status qp_cuda_sort(const qp_sort_job *job, qp_error *error);
qp_status qp_cuda_linear(const qp_linear_job *job, qp_error *error);
qp_status qp_cuda_measure(qp_planes codes, int64_t count, qp_bounds *out, qp_error *error);

#endif
