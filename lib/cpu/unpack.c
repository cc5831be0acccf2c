/* Planes to integers. */
#include "cpu/cpu.h"

QP_INLINE uint8_t top_weight(qp_code_type type) {
    return (type.is_signed ? 0xff : 1) << (type.bits - 1);
}

QP_INLINE void unpack_vectors(const uint8_t *planes, int64_t stride, uint8_t top, int64_t vectors,
                              uint8_t *out, int bits) {
    for (int64_t i = 0; i < vectors; i++)
        vbyte_store(out + i * VECTOR_BYTES,
                    vbyte_from_planes(planes + i * (VECTOR_BYTES / 8), stride, bits, top));
}

/* A run that fits one vector, with the bits before it in its first byte. */
static void unpack_edge(qp_planes codes, int count, uint8_t *out) {
    int begin = (int)(codes.offset % 8);
    uint64_t words[8] = {0};
    for (int byte = 0; byte * 8 < begin + count; byte++)
        for (int p = 0; p < codes.type.bits; p++) {
            const uint8_t *source = codes.base + p * codes.stride + codes.offset / 8 + byte;
            words[p] |= (uint64_t)__atomic_load_n(source, __ATOMIC_RELAXED) << 8 * byte;
        }
    uint8_t padded[VECTOR_BYTES];
    vbyte_store(padded, vbyte_from_planes((const uint8_t *)words, sizeof words[0], codes.type.bits,
                                          top_weight(codes.type)));
    memcpy(out, padded + begin, count);
}

void cpu_unpack_bytes(qp_planes codes, int64_t count, uint8_t *out) {
    int64_t done = qp_min(-codes.offset & 7, count);
    if (done)
        unpack_edge(codes, (int)done, out);
    int64_t vectors = (count - done) / VECTOR_BYTES;
    WITH_CONSTANT_BITS(codes.type.bits, unpack_vectors, codes.base + (codes.offset + done) / 8,
                       codes.stride, top_weight(codes.type), vectors, out + done)
    done += vectors * VECTOR_BYTES;
    if (done < count)
        unpack_edge(qp_planes_from(codes, done), (int)(count - done), out + done);
}

QP_INLINE void start_elements(const uint8_t *restrict bytes, bool is_signed, int count,
                              void *restrict out, size_t size) {
    if (is_signed)
        for (int i = 0; i < count; i++)
            store_element(out, i, size, (int8_t)bytes[i]);
    else
        for (int i = 0; i < count; i++)
            store_element(out, i, size, bytes[i]);
}

QP_INLINE void append_byte(const uint8_t *restrict bytes, int count, void *restrict out,
                           size_t size) {
    for (int i = 0; i < count; i++)
        store_element(out, i, size, load_element(out, i, size) << 8 | bytes[i]);
}

void cpu_unpack_tile(qp_planes codes, int count, size_t size, void *out) {
    CACHE_ALIGNED uint8_t bytes[TILE];
    int top = (int)qp_min((codes.type.bits - 1) / 8, (int)size - 1);
    for (int byte = top; byte >= 0; byte--) {
        qp_planes part =
            qp_planes_select(codes, byte * 8, (int)qp_min(codes.type.bits - byte * 8, 8));
        cpu_unpack_bytes(part, count, size == 1 ? out : bytes);
        if (size > 1 && byte == top) {
            WITH_CONSTANT_SIZE(size, start_elements, bytes, part.type.is_signed, count, out)
        } else if (size > 1) {
            WITH_CONSTANT_SIZE(size, append_byte, bytes, count, out)
        }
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
    for (int64_t first = begin; first < end; first += TILE) {
        int count = (int)qp_min(TILE, end - first);
        char *out = job->out + first * job->size;
        cpu_unpack_tile(qp_planes_from(job->codes, first), count, job->size,
                        job->stream ? (void *)tile : out);
        if (job->stream)
            stream_tile(tile, count * job->size, out);
    }
    vbyte_fence();
}

void cpu_unpack(qp_planes codes, int64_t count, qp_dtype dtype, void *out) {
    int64_t size = (int64_t)qp_dtype_size(dtype);
    unpack_job job = {codes, size, count * size >= STREAM_BYTES, out};
    qp_parallel_for(count, TASK_ELEMENTS / size, unpack_task, &job);
}
