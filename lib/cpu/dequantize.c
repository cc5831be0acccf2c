/* Planes to floats. */
#include "cpu/cpu.h"
#include "cpu/group_walk.h"
#include "kernels/decode.h"
#include "kernels/half_floats.h"

enum { TILE_GROUPS = 256 };

typedef enum { UNSIGNED_BYTES, SIGNED_BYTES, REALS } level_form;

QP_INLINE double clamp_magnitude(double value, double limit) {
    return value > limit ? limit : value < -limit ? -limit : value;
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

static void decode_float(const qp_tensor *tensor, int64_t first, int count, float limit,
                         float *out);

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

typedef struct {
    const qp_tensor *tensor;
    int64_t first;
    qp_dtype dtype;
    bool stream;
    char *out;
} dequantize_job;

static void dequantize_task(void *context, int64_t begin, int64_t end) {
    const dequantize_job *job = context;
    size_t size = qp_dtype_size(job->dtype);
    CACHE_ALIGNED union {
        double doubles[TILE + TILE_SLACK];
        struct {
            float floats[TILE + TILE_SLACK];
            uint16_t halves[TILE];
        };
    } tile;
    for (int64_t at = begin; at < end; at += TILE) {
        int count = (int)qp_min(TILE, end - at);
        void *out = job->out + at * size;
        /* Decoding overshoots, which is harmless only where this task writes next. */
        bool in_place = !job->stream && size > 2 && at + count + TILE_SLACK <= end;
        void *values = in_place ? out : &tile;
        if (job->dtype == QP_FLOAT64)
            decode_double(job->tensor, job->first + at, count, DBL_MAX, values);
        else
            decode_float(job->tensor, job->first + at, count, largest_float(job->dtype), values);
        if (size == 2) {
            values = job->stream ? tile.halves : out;
            narrow_halves(tile.floats, job->dtype, count, values);
        }
        if (job->stream)
            stream_tile(values, count * size, out);
        else if (values != out)
            memcpy(out, values, count * size);
    }
    vbyte_fence();
}

void cpu_dequantize(const qp_tensor *tensor, int64_t first, int64_t count, qp_dtype dtype,
                    void *out) {
    dequantize_job job = {tensor, first, dtype, count * qp_dtype_size(dtype) >= STREAM_BYTES, out};
    qp_parallel_for(count, TASK_ELEMENTS / 2, dequantize_task, &job);
}
