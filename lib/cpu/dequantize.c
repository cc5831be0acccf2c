/* Planes to floats. */
#include "cpu/cpu.h"
#include "cpu/group_walk.h"
#include "kernels/decode.h"
#include "kernels/half_floats.h"

enum {
    TILE_GROUPS = 1024,
    /* Few enough values that their stores drain while the next step is computed. */
    STEP = 1024,
    /* The group size that gets an unrolled loop. */
    USUAL_GROUP = 32
};

/* How a tile holds level(code). Small bytes are unsigned, have no offset or dropped planes, and
 * cannot overflow. */
typedef enum { SMALL_BYTES, UNSIGNED_BYTES, SIGNED_BYTES, REALS } level_form;

typedef struct {
    char *out;
    qp_dtype dtype;
    size_t size;
    bool stream;
} value_sink;

/* Takes doubles for float64, and floats for the other types. */
QP_INLINE void emit(value_sink *sink, const void *values, int count) {
    CACHE_ALIGNED uint16_t halves[STEP];
    if (sink->size == sizeof halves[0]) {
        narrow_halves(values, sink->dtype, count, sink->stream ? halves : (uint16_t *)sink->out);
        values = halves;
    }
    if (sink->stream)
        stream_tile(values, count * sink->size, sink->out);
    else if (values != halves)
        memcpy(sink->out, values, count * sink->size);
    sink->out += count * sink->size;
}

QP_INLINE vfloat saturate_float(vfloat value, float limit) {
    return vfloat_min(vfloat_of(limit), vfloat_max(vfloat_of(-limit), value));
}

QP_INLINE vfloat load_codes_float(const uint8_t *codes, bool is_signed) {
    return __builtin_convertvector(vint_load_bytes(codes, is_signed), vfloat);
}

QP_INLINE vdouble saturate_double(vdouble value, double limit) {
    typedef int64_t vlong __attribute__((vector_size(VECTOR_BYTES)));
    vlong sign = (vlong)value & INT64_MIN, beyond = (vdouble)((vlong)value ^ sign) > limit;
    return (vdouble)((beyond & (sign | (vlong)(limit - (vdouble){0}))) | (~beyond & (vlong)value));
}

QP_INLINE vdouble load_codes_double(const uint8_t *codes, bool is_signed) {
    typedef int32_t half_vint __attribute__((vector_size(VECTOR_BYTES / 2)));
    vint whole = vint_load_bytes(codes, is_signed);
    half_vint half;
    memcpy(&half, &whole, sizeof half);
    return __builtin_convertvector(half, vdouble);
}

QP_INLINE void look_up_floats(const float *table, const uint8_t *codes, int count,
                              float *restrict out) {
#pragma GCC unroll 8
    for (int i = 0; i < count; i++) {
        uint32_t entry = bits_of_float(table[codes[i]]);
        /* Otherwise the compiler builds vectors lane by lane, which is slower. */
        __asm__("" : "+r"(entry));
        memcpy(out + i, &entry, sizeof entry);
    }
}

/* The quantizer's parameters need no tiles. */
static void decode_nested(const qp_tensor *nested, int64_t first, int count, float *restrict out) {
    if (!holds_plain_bytes(nested)) {
        cpu_decode_floats(nested, first, count, out);
        return;
    }
    CACHE_ALIGNED uint8_t codes[TILE_GROUPS];
    cpu_unpack_bytes(qp_planes_from(nested->planes, first), count, codes);
    if (nested->level_count) {
        look_up_floats(nested->levels.data, codes, count, out);
        return;
    }
    float scale = (float)nested->params[QP_SCALE].scalar;
    for (int i = 0; i < count; i++)
        out[i] = scale * (float)codes[i];
}

#define real float
#define vreal vfloat
#define REAL_MAX FLT_MAX
#define NAMED(name) name##_float
#include "cpu/decode_tile.h"

#define real double
#define vreal vdouble
#define REAL_MAX DBL_MAX
#define NAMED(name) name##_double
#include "cpu/decode_tile.h"

void cpu_decode_floats(const qp_tensor *tensor, int64_t first, int64_t count, float *out) {
    decode_float(tensor, first, count, (value_sink){(char *)out, QP_FLOAT32, sizeof *out, false});
}

void cpu_decode_parameter(const qp_tensor *tensor, qp_role role, int64_t first, int count,
                          float *out) {
    for (int done = 0; done < count; done += TILE_GROUPS)
        load_parameter_float(tensor, role, first + done, (int)qp_min(TILE_GROUPS, count - done),
                             out + done);
}

typedef struct {
    const qp_tensor *tensor;
    int64_t first;
    value_sink sink;
} dequantize_job;

static void dequantize_task(void *context, int64_t begin, int64_t end) {
    const dequantize_job *job = context;
    value_sink sink = job->sink;
    sink.out += begin * sink.size;
    (sink.dtype == QP_FLOAT64 ? decode_double : decode_float)(job->tensor, job->first + begin,
                                                              end - begin, sink);
    vbyte_fence();
}

void cpu_dequantize(const qp_tensor *tensor, int64_t first, int64_t count, qp_dtype dtype,
                    void *out) {
    size_t size = qp_dtype_size(dtype);
    dequantize_job job = {tensor, first, {out, dtype, size, count * size >= STREAM_BYTES}};
    qp_parallel_for(count, long_run(count, TASK_ELEMENTS / 2), dequantize_task, &job);
}
