/* Every file here but dispatch.c is compiled once per instruction set, which QP_TARGET names.
 * Work moves through tiles that stay in the first-level cache. */
#ifndef QP_CPU_CPU_H
#define QP_CPU_CPU_H

#include "core/backend.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "kernels/elements.h"
#include "kernels/transpose.h"

#define JOIN_NAME(name, target) qp_##name##_##target
#define EXPAND_NAME(name, target) JOIN_NAME(name, target)
#define ON_TARGET(name) EXPAND_NAME(name, QP_TARGET)

#define cpu_pack ON_TARGET(pack)
#define cpu_pack_tile ON_TARGET(pack_tile)
#define cpu_unpack ON_TARGET(unpack)
#define cpu_unpack_tile ON_TARGET(unpack_tile)
#define cpu_unpack_bytes ON_TARGET(unpack_bytes)
#define cpu_dequantize ON_TARGET(dequantize)
#define cpu_collect_distinct ON_TARGET(collect_distinct)
#define cpu_encode_exactly ON_TARGET(encode_exactly)
#define cpu_survey ON_TARGET(survey)
#define cpu_fit_short_groups ON_TARGET(fit_short_groups)
#define cpu_fit_long_groups ON_TARGET(fit_long_groups)
#define cpu_survey_steps ON_TARGET(survey_steps)
#define cpu_encode_steps ON_TARGET(encode_steps)
#define cpu_pack_bytes ON_TARGET(pack_bytes)
#define cpu_map ON_TARGET(map)
#define cpu_copy ON_TARGET(copy)
#define cpu_copy_transposed ON_TARGET(copy_transposed)
#define cpu_copy_boxes ON_TARGET(copy_boxes)
#define cpu_move_bytes ON_TARGET(move_bytes)
#define cpu_fold ON_TARGET(fold)
#define cpu_measure ON_TARGET(measure)
#define cpu_tally ON_TARGET(tally)
#define cpu_tally_bins ON_TARGET(tally_bins)
#define cpu_gather ON_TARGET(gather)
#define cpu_scatter ON_TARGET(scatter)
#define cpu_select ON_TARGET(select)
#define cpu_sort ON_TARGET(sort)
#define cpu_sort_slices ON_TARGET(sort_slices)
#define cpu_sort_by_counting ON_TARGET(sort_by_counting)
#define cpu_keep_first ON_TARGET(keep_first)
#define cpu_random ON_TARGET(random)
#define cpu_matmul ON_TARGET(matmul)
#define cpu_linear ON_TARGET(linear)
#define cpu_decode_floats ON_TARGET(decode_floats)
#define cpu_decode_parameter ON_TARGET(decode_parameter)

enum {
    TILE = 4096,
    /* Whole vectors may run this many elements past the end of a tile's contents. */
    TILE_SLACK = 64,
    /* Enough simple work to be worth handing to another thread. */
    TASK_ELEMENTS = 64 * TILE,
    /* An output this large would only push itself out of the cache. */
    STREAM_BYTES = 16 << 20,
    /* The same for the planes that a job reads and writes together. */
    STREAM_TRAFFIC = 32 << 20,
    /* A tile of 64-bit elements. */
    LANE_TILE = 1024,
    MOST_HEAP = LANE_TILE,
    MOST_COUNTED_BITS = 16
};

#define CACHE_ALIGNED __attribute__((aligned(QP_CACHE_LINE)))

/* The primitives, as core/backend.h describes them. */
qp_span cpu_pack(const void *values, qp_dtype dtype, int64_t count, qp_planes out);
void cpu_unpack(qp_planes codes, int64_t count, qp_dtype dtype, void *out);
void cpu_dequantize(const qp_tensor *tensor, int64_t first, int64_t count, qp_dtype dtype,
                    void *out);
qp_status cpu_collect_distinct(qp_feed *feed, qp_value_set *set, qp_error *error);
qp_status cpu_survey(const qp_quantize_job *job, qp_survey *survey, qp_error *error);
bool cpu_encode_exactly(const qp_quantize_job *job);
bool cpu_fit_short_groups(const qp_quantize_job *job);
bool cpu_fit_long_groups(const qp_quantize_job *job);
void cpu_survey_steps(const qp_quantize_job *job, qp_step_survey *survey);
bool cpu_encode_steps(const qp_quantize_job *job);
qp_status cpu_map(const qp_map_job *job, qp_error *error);
qp_status cpu_copy(const qp_copy_job *jobs, int64_t count, qp_error *error);
qp_status cpu_fold(const qp_fold_job *job, qp_error *error);
qp_status cpu_tally(const qp_tally_job *job, qp_error *error);
qp_status cpu_gather(const qp_index_job *job, qp_error *error);
qp_status cpu_scatter(const qp_index_job *job, qp_error *error);
qp_status cpu_select(const qp_select_job *job, qp_error *error);
qp_status cpu_sort(const qp_sort_job *job, qp_error *error);
qp_status cpu_random(const qp_random_job *job, qp_error *error);
qp_status cpu_matmul(const qp_matmul_job *job, qp_error *error);
qp_status cpu_linear(const qp_linear_job *job, qp_error *error);
qp_status cpu_measure(qp_planes codes, int64_t count, qp_bounds *out, qp_error *error);

/* The other ways to copy and to sort. */
void cpu_copy_transposed(const qp_copy_job *job, int down_axis);
void cpu_copy_boxes(const qp_copy_job *job);
/* It reads up to a vector past a line, and reorders the axes. */
void cpu_move_bytes(const uint8_t *from, uint8_t *to, qp_axis *axes, int ndim, bool keeps_gaps);
qp_status cpu_sort_slices(const qp_sort_job *job, qp_error *error);
qp_status cpu_sort_by_counting(const qp_sort_job *job, qp_error *error);
void cpu_keep_first(const qp_sort_job *job);

/* A tally that is left in bins of 4 or 8 bytes. */
qp_status cpu_tally_bins(const qp_tally_job *job, size_t size, void *bins, qp_error *error);

/* Values, and the parameters of some groups, on one thread and into the cache. */
void cpu_decode_floats(const qp_tensor *tensor, int64_t first, int64_t count, float *out);
void cpu_decode_parameter(const qp_tensor *tensor, qp_role role, int64_t first, int count,
                          float *out);

/* Pack and unpack on one thread, for up to TILE elements of 1, 2, 4 or 8 bytes. */
void cpu_pack_tile(const void *values, size_t size, int count, qp_planes out);
void cpu_unpack_tile(qp_planes codes, int count, size_t size, void *out);
/* Up to 8 planes, extended by their sign, for any number of elements. */
void cpu_unpack_bytes(qp_planes codes, int64_t count, uint8_t *out);
void cpu_pack_bytes(const uint8_t *codes, int count, qp_planes out);

/* Whether the values are unsigned bytes under a table of floats alone, or a modest scale alone. */
QP_INLINE bool holds_plain_bytes(const qp_tensor *tensor) {
    double scale = tensor->params[QP_SCALE].scalar;
    return !tensor->groups.size && tensor->planes.type.bits <= 8 &&
           !tensor->planes.type.is_signed && !tensor->dropped &&
           tensor->params[QP_BIAS].scalar == 0 && tensor->params[QP_OFFSET].scalar == 0 &&
           (tensor->level_count ? tensor->levels.dtype == QP_FLOAT32 && scale == 1
                                : fabs(scale) < FLT_MAX / QP_MAX_LEVELS);
}

/* A task's elements, for work that waits on memory. The processor's prefetcher needs long runs,
 * and several tasks for each thread even out their speeds. */
QP_INLINE int64_t long_run(int64_t count, int64_t least) {
    return least * qp_max(1, count / least / qp_thread_count() / 8);
}

/* The length of the next tile, such that it ends on a byte of the planes. */
QP_INLINE int tile_to_byte(qp_planes planes, int64_t first, int64_t end) {
    return (int)qp_min(TILE - (planes.offset + first) % 8, end - first);
}

/* The same, such that the tiles after it start on a cache line of the output. */
QP_INLINE int tile_to_line(const void *out, size_t size, int64_t left) {
    int64_t ahead = (int64_t)(-(uintptr_t)out % QP_CACHE_LINE / size);
    return (int)qp_min(ahead ? ahead : TILE, left);
}

/* The bytes that extend a number whose top bytes are `top`. */
QP_INLINE void sign_bytes(const uint8_t *top, bool is_signed, int count, uint8_t *out) {
    uint8_t sign = is_signed ? 0x80 : 0;
    for (int i = 0; i < count; i++)
        out[i] = top[i] & sign ? 0xff : 0;
}

/* Asks for memory ahead of its use. It takes no pointer, since it may reach past the array. */
QP_INLINE void prefetch(uintptr_t address, size_t nbytes) {
    for (size_t at = 0; at < nbytes; at += QP_CACHE_LINE)
        __builtin_prefetch((const void *)(address + at), 0, 2); // NOLINT(performance-no-int-to-ptr)
}

/* Copies a tile past the cache. A task that calls this ends with vbyte_fence. */
QP_INLINE void stream_tile(const void *tile, size_t nbytes, void *out) {
    const uint8_t *from = tile;
    uint8_t *to = out;
    size_t done = qp_min((int64_t)(-(uintptr_t)to % QP_CACHE_LINE), (int64_t)nbytes);
    if (done)
        memcpy(to, from, done);
    for (; done + QP_CACHE_LINE <= nbytes; done += QP_CACHE_LINE)
        for (size_t part = done; part < done + QP_CACHE_LINE; part += VECTOR_BYTES)
            vbyte_stream(to + part, vbyte_load(from + part));
    if (done < nbytes)
        memcpy(to + done, from + done, nbytes - done);
}

/* Calls `body` with a last argument of 1 to 8 that the compiler knows. */
#define WITH_CONSTANT_BITS(bits, body, ...)                                                        \
    switch (bits) {                                                                                \
    case 1: body(__VA_ARGS__, 1); break;                                                           \
    case 2: body(__VA_ARGS__, 2); break;                                                           \
    case 3: body(__VA_ARGS__, 3); break;                                                           \
    case 4: body(__VA_ARGS__, 4); break;                                                           \
    case 5: body(__VA_ARGS__, 5); break;                                                           \
    case 6: body(__VA_ARGS__, 6); break;                                                           \
    case 7: body(__VA_ARGS__, 7); break;                                                           \
    default: body(__VA_ARGS__, 8);                                                                 \
    }

/* The least element size that holds some planes, or else the greatest. */
QP_INLINE size_t lane_size(int bits) {
    return bits <= 8 ? 1 : bits <= 16 ? 2 : bits <= 32 ? 4 : 8;
}

#endif
