/* Integers to planes. */
#include "cpu/bit_runs.h"

/* Whole bytes, at least a vector's worth. The last vector overlaps the one before it. */
QP_INLINE void pack_vectors(const uint8_t *codes, int count, uint8_t *planes, int64_t stride,
                            int bits) {
    size_t last = count - VECTOR_BYTES, at = 0;
    for (; bits >= FEWEST_TRANSPOSED_BITS && at + WORD_BITS <= (size_t)count; at += WORD_BITS)
        codes_to_words(codes + at, bits, planes + at / 8, stride);
    if (at == (size_t)count)
        return;
    for (; at < last; at += VECTOR_BYTES)
        vbyte_to_planes(vbyte_load(codes + at), bits, planes + at / 8, stride);
    vbyte_to_planes(vbyte_load(codes + last), bits, planes + last / 8, stride);
}

/* A run that fits one vector. */
static void pack_edge(const uint8_t *codes, int count, qp_planes out) {
    enum { PLANE_BYTES = VECTOR_BYTES / 8 };
    uint8_t planes[8 * PLANE_BYTES + VECTOR_BYTES + 1];
    vbyte_to_planes(vbyte_load_first(codes, count), out.type.bits, planes, PLANE_BYTES);
    copy_run(planes_in(planes, PLANE_BYTES, out.type), 1, out, count, SHARED_ENDS);
}

void cpu_pack_bytes(const uint8_t *codes, int count, qp_planes out) {
    int done = count < VECTOR_BYTES ? 0 : (int)(-out.offset & 7);
    if (done)
        pack_edge(codes, done, out);
    int whole = (count - done) & ~7;
    if (whole >= VECTOR_BYTES) {
        WITH_CONSTANT_BITS(out.type.bits, pack_vectors, codes + done, whole,
                           out.base + (out.offset + done) / 8, out.stride)
        done += whole;
    }
    if (done < count)
        pack_edge(codes + done, count - done, qp_planes_from(out, done));
}

QP_INLINE void extract_byte(const void *restrict values, int count, int byte, uint8_t *restrict out,
                            size_t size) {
    /* The mask tells the compiler that narrow lanes are enough. */
    int shift = 8 * byte & (8 * (int)size - 1);
    for (int i = 0; i < count; i++)
        out[i] = size == 8 ? load_element(values, i, size) >> shift
                           : (uint32_t)load_element(values, i, size) >> shift;
}

/* Planes past the values' own width get their sign if `extend_sign`, and zeros otherwise. */
static void pack_extended(const void *values, size_t size, bool extend_sign, int count,
                          qp_planes out) {
    CACHE_ALIGNED uint8_t bytes[TILE];
    for (int byte = 0; byte * 8 < out.type.bits; byte++) {
        const uint8_t *codes = size == 1 && byte == 0 ? values : bytes;
        if (codes == bytes && byte <= (int)size) {
            WITH_CONSTANT_SIZE(size, extract_byte, values, count, (int)qp_min(byte, (int)size - 1),
                               bytes)
        }
        if (byte == (int)size)
            sign_bytes(bytes, extend_sign, count, bytes);
        int planes = (int)qp_min(out.type.bits - byte * 8, 8);
        cpu_pack_bytes(codes, count, qp_planes_select(out, byte * 8, planes));
    }
}

void cpu_pack_tile(const void *values, size_t size, int count, qp_planes out) {
    pack_extended(values, size, false, count, out);
}

#define DEFINE_MEASURE(name, signed_type, unsigned_type)                                           \
    static void name(const void *values, int count, bool is_signed, qp_span *span) {               \
        const signed_type *value = values;                                                         \
        signed_type all = 0, magnitudes = 0;                                                       \
        for (int i = 0; i < count; i++)                                                            \
            all |= value[i];                                                                       \
        bool negative = is_signed && all < 0;                                                      \
        for (int i = 0; negative && i < count; i++)                                                \
            magnitudes |= value[i] < 0 ? ~value[i] : value[i];                                     \
        span->magnitudes |= (unsigned_type)(negative ? magnitudes : all);                          \
        span->negative |= negative;                                                                \
    }

DEFINE_MEASURE(measure8, int8_t, uint8_t)
DEFINE_MEASURE(measure16, int16_t, uint16_t)
DEFINE_MEASURE(measure32, int32_t, uint32_t)
DEFINE_MEASURE(measure64, int64_t, uint64_t)

QP_INLINE void measure(const void *values, int count, bool is_signed, qp_span *span, size_t size) {
    (size == 1   ? measure8
     : size == 2 ? measure16
     : size == 4 ? measure32
                 : measure64)(values, count, is_signed, span);
}

typedef struct {
    const char *values;
    qp_dtype dtype;
    qp_planes out;
    _Atomic uint64_t magnitudes;
    atomic_bool negative;
} pack_job;

static void pack_task(void *context, int64_t begin, int64_t end) {
    pack_job *job = context;
    size_t size = qp_dtype_size(job->dtype);
    bool is_signed = qp_dtype_is_signed_integer(job->dtype);
    qp_span span = {0};
    for (int64_t first = begin; first < end; first += tile_to_byte(job->out, first, end)) {
        int count = tile_to_byte(job->out, first, end);
        const void *values = job->values + first * size;
        measure(values, count, is_signed, &span, size);
        CACHE_ALIGNED uint8_t truths[TILE];
        if (job->dtype == QP_BOOL && span.magnitudes > 1) {
            for (int i = 0; i < count; i++)
                truths[i] = ((const uint8_t *)values)[i] != 0;
            values = truths;
            span.magnitudes = 1;
        }
        pack_extended(values, size, is_signed, count, qp_planes_from(job->out, first));
    }
    atomic_fetch_or(&job->magnitudes, span.magnitudes);
    if (span.negative)
        job->negative = true;
}

qp_span cpu_pack(const void *values, qp_dtype dtype, int64_t count, qp_planes out) {
    pack_job job = {values, dtype, out, 0, false};
    qp_parallel_for(count, long_run(count, TASK_ELEMENTS / (int64_t)qp_dtype_size(dtype)),
                    pack_task, &job);
    return (qp_span){job.magnitudes, job.negative};
}
