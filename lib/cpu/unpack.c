/* Planes to integers. */
#include "cpu/bit_runs.h"

QP_INLINE uint8_t top_weight(qp_code_type type) {
    return (type.is_signed ? 0xff : 1) << (type.bits - 1);
}

/* Whole bytes, at least a vector's worth. The last vector overlaps the one before it. */
QP_INLINE void unpack_vectors(const uint8_t *planes, int64_t stride, uint8_t top, int64_t count,
                              uint8_t *out, int bits) {
    uint64_t last = count - VECTOR_BYTES, at = 0;
    uint8_t sign = top == 1 << (bits - 1) ? 0 : 1 << (bits - 1);
    for (; bits >= FEWEST_TRANSPOSED_BITS && at + WORD_BITS <= (uint64_t)count; at += WORD_BITS)
        words_to_codes(planes + at / 8, stride, bits, sign, out + at);
    if (at == (uint64_t)count)
        return;
    for (; at < last; at += VECTOR_BYTES)
        vbyte_store(out + at, vbyte_from_planes(planes + at / 8, stride, bits, top));
    vbyte_store(out + last, vbyte_from_planes(planes + last / 8, stride, bits, top));
}

/* A run that fits one vector, with the bits before it in its first byte. */
static void unpack_edge(qp_planes codes, int count, uint8_t *out) {
    uint8_t padded[2 * VECTOR_BYTES];
    vbyte_store(padded, vbyte_from_planes(codes.base + codes.offset / 8, codes.stride,
                                          codes.type.bits, top_weight(codes.type)));
    vbyte_store_first(out, vbyte_load(padded + codes.offset % 8), count);
}

void cpu_unpack_bytes(qp_planes codes, int64_t count, uint8_t *out) {
    int64_t done = qp_min(-codes.offset & 7, count);
    if (done)
        unpack_edge(codes, (int)done, out);
    int64_t whole = (count - done) & ~7;
    if (whole >= VECTOR_BYTES) {
        WITH_CONSTANT_BITS(codes.type.bits, unpack_vectors, codes.base + (codes.offset + done) / 8,
                           codes.stride, top_weight(codes.type), whole, out + done)
        done += whole;
    }
    if (done < count)
        unpack_edge(qp_planes_from(codes, done), (int)(count - done), out + done);
}

/* Joins `used` tiles of bytes, least significant first, into elements. The last has the sign. */
QP_INLINE void join_bytes(uint8_t (*restrict bytes)[TILE], bool is_signed, int count,
                          void *restrict out, size_t size, int used) {
    uint64_t sign = (uint64_t)is_signed << (8 * used - 1);
    for (int i = 0; used <= (int)size && i < count; i++) {
        uint32_t halves[2] = {0, 0};
#pragma GCC unroll 8
        for (int byte = 0; byte < used; byte++)
            // NOLINTNEXTLINE(clang-analyzer-core.*): the caller fills all `used` tiles
            halves[byte / 4] |= (uint32_t)bytes[byte][i] << byte % 4 * 8;
        store_element(out, i, size, (((uint64_t)halves[1] << 32 | halves[0]) ^ sign) - sign);
    }
}

QP_INLINE void join_sized(uint8_t (*bytes)[TILE], int used, bool is_signed, int count, void *out,
                          size_t size) {
    WITH_CONSTANT_BITS(used, join_bytes, bytes, is_signed, count, out, size)
}

void cpu_unpack_tile(qp_planes codes, int count, size_t size, void *out) {
    CACHE_ALIGNED uint8_t bytes[sizeof(uint64_t)][TILE];
    int used = (int)qp_min(qp_divide_up(codes.type.bits, 8), (int64_t)size);
    for (int byte = 0; byte < used; byte++)
        cpu_unpack_bytes(
            qp_planes_select(codes, byte * 8, (int)qp_min(codes.type.bits - byte * 8, 8)), count,
            size == 1 ? out : bytes[byte]);
    if (size > 1) {
        WITH_CONSTANT_SIZE(size, join_sized, bytes, used, codes.type.is_signed, count, out)
    }
}

typedef struct {
    qp_planes codes;
    size_t size;
    bool stream;
    char *out;
} unpack_job;

static void unpack_task(void *context, int64_t begin, int64_t end) {
    const unpack_job *job = context;
    CACHE_ALIGNED uint64_t tile[TILE];
    for (int64_t first = begin; first < end;) {
        int count = job->stream ? tile_to_line(job->out + first * job->size, job->size, end - first)
                                : tile_to_byte(job->codes, first, end);
        char *out = job->out + first * job->size;
        cpu_unpack_tile(qp_planes_from(job->codes, first), count, job->size,
                        job->stream ? (void *)tile : out);
        if (job->stream)
            stream_tile(tile, count * job->size, out);
        first += count;
    }
    vbyte_fence();
}

void cpu_unpack(qp_planes codes, int64_t count, qp_dtype dtype, void *out) {
    int64_t size = (int64_t)qp_dtype_size(dtype);
    unpack_job job = {codes, size, count * size >= STREAM_BYTES, out};
    qp_parallel_for(count, long_run(count, TASK_ELEMENTS / size), unpack_task, &job);
}
