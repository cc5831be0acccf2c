/* The thin layer over CUDA: memory, launches, and CUB's sort and scan. Everything above it is plain
 * C, so the tests can put the host in its place. Each call gives 0, or a cudaError_t. */
#ifndef QP_CUDA_RUNTIME_H
#define QP_CUDA_RUNTIME_H

#include "cuda/copy.h"
#include "cuda/decode.h"
#include "cuda/exact.h"
#include "cuda/fit.h"
#include "cuda/fold.h"
#include "cuda/index.h"
#include "cuda/linear.h"
#include "cuda/map.h"
#include "cuda/matmul.h"
#include "cuda/pack.h"
#include "cuda/select.h"
#include "cuda/sort.h"
#include "cuda/tally.h"

#include "kernels/random.h"

/* Each is a function NAME_thread of its arguments and a thread's number.
 * No launch is empty. */
// clang-format off
#define FOR_EACH_KERNEL(X) \
    X(copy_array, array_arguments) X(pack_bytes, pack_arguments) X(pack_wide, pack_arguments) \
    X(unpack, unpack_arguments) X(unpack_bytes, unpack_arguments) X(unpack_wide, unpack_arguments) \
    X(dequantize, dequantize_arguments) X(dequantize_blocks, dequantize_arguments) \
    X(collect, distinct_arguments) X(find_magnitudes, exact_arguments) \
    X(store_magnitudes, exact_arguments) X(weigh_columns, column_arguments) \
    X(survey, fit_arguments) X(merge_surveys, fit_arguments) X(fit_small, fit_arguments) \
    X(fit_short, fit_arguments) X(start_long, fit_arguments) X(long_exponent, fit_arguments) \
    X(long_range, fit_arguments) X(long_factor, fit_arguments) X(long_bins, fit_arguments) \
    X(fit_long, fit_arguments) X(encode_long, fit_arguments) X(record_long, fit_arguments) \
    X(sum_rows, fit_arguments) X(tally_rows, fit_arguments) \
    X(copy, copy_arguments) X(copy_runs, runs_arguments) X(narrow_map, map_arguments) \
    X(light_map, map_arguments) X(any_map, map_arguments) X(fold_chunks, fold_arguments) \
    X(merge_chunks, fold_arguments) X(spread_chunks, fold_arguments) X(scan, fold_arguments) \
    X(clear_bins, tally_arguments) X(tally, tally_arguments) X(count_bin, tally_arguments) \
    X(index_keys, index_arguments) X(scatter, index_arguments) X(count_mask, select_arguments) \
    X(sort_keys, sort_arguments) X(widen_activations, linear_arguments) \
    X(sum_outputs, linear_arguments) X(sum_inputs, linear_arguments) \
    X(store_results, linear_arguments)

/* Each is a function NAME_element that gives one code. A warp turns 32 of them into plane words. */
#define FOR_EACH_PRODUCER(X) \
    X(pack, pack_arguments) X(reduced, fold_arguments) X(gather, index_arguments) \
    X(chosen, select_arguments) X(deposited, select_arguments) X(sorted, sort_arguments) \
    X(random, qp_random_job) X(matmul, qp_matmul_job) X(by_table, exact_arguments) \
    X(by_sign, exact_arguments)
// clang-format on

enum { BLOCK_THREADS = 256, MOST_BLOCKS = 1 << 16 };

/* A thread that has finished goes on by the size of the grid. */
QP_INLINE unsigned blocks_for(int64_t threads) {
    return (unsigned)qp_min(qp_divide_up(threads, BLOCK_THREADS), MOST_BLOCKS);
}

/* A sort leaves its result in `keys` and `values`, which it may swap with the spares. */
typedef struct {
    uint64_t *keys, *values, *spare_keys, *spare_values;
} sort_buffers;

#ifdef __cplusplus
extern "C" {
#endif

#define DECLARE_KERNEL(name, type)                                                                 \
    int qp_runtime_##name(const type *arguments, int64_t threads, void *stream);
#define DECLARE_PRODUCER(name, type)                                                               \
    int qp_runtime_##name(const type *arguments, qp_planes out, int64_t count, void *stream);
FOR_EACH_KERNEL(DECLARE_KERNEL)
FOR_EACH_PRODUCER(DECLARE_PRODUCER)

const char *qp_runtime_describe(int code);
bool qp_runtime_is_out_of_memory(int code);
/* The calling thread's current GPU, which the calls below work on. */
int qp_runtime_device(int *out);
int qp_runtime_set_device(int gpu);
/* Comes once, before the first allocation. */
int qp_runtime_make_pool(int gpu);
int qp_runtime_allocate(size_t nbytes, void **out, void *stream);
int qp_runtime_free(void *bytes, void *stream);
int qp_runtime_allocate_pinned(size_t nbytes, void **out);
int qp_runtime_clear(void *bytes, size_t nbytes, void *stream);
int qp_runtime_copy_within(const void *from, size_t nbytes, void *to, void *stream);
/* From pinned memory, which is read when the stream gets there. */
int qp_runtime_upload(const void *from, size_t nbytes, void *to, void *stream);
/* It waits for the bytes. */
int qp_runtime_download(const void *from, size_t nbytes, void *to, void *stream);

int qp_runtime_make_event(void **out);
int qp_runtime_free_event(void *event);
int qp_runtime_record(void *event, void *stream);
/* The host waits in the first two, and the stream in the last. */
int qp_runtime_wait_for_all(void);
int qp_runtime_wait_for(void *event);
int qp_runtime_queue_wait(void *event, void *stream);

/* As in CUB, a call with no workspace only sets its size. */

/* Stable, by the keys' low bits. */
int qp_runtime_sort_pairs(void *workspace, size_t *size, sort_buffers *pairs, int64_t count,
                          int bits, void *stream);
/* Replaces each number with the sum of those before it. */
int qp_runtime_sum_before(void *workspace, size_t *size, int64_t *numbers, int64_t count,
                          void *stream);

#ifdef __cplusplus
}
#endif

#endif
