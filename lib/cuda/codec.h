/* Kernels between planes and plain arrays. */
#ifndef QP_CUDA_CODEC_H
#define QP_CUDA_CODEC_H

#include "cuda/words.h"

#include "kernels/decode.h"

typedef struct {
    const void *values;
    int size;
    bool is_signed, is_bool;
    uint32_t *span; /* optional: the halves of the magnitudes, and the sign */
} pack_arguments;

/* Most elements add nothing, and then need no atomic. */
QP_INLINE void note_bits(uint32_t *seen, uint32_t bits) {
    if (bits & ~*seen)
        atomic_or(seen, bits);
}

QP_INLINE uint64_t pack_element(const pack_arguments *a, int64_t i) {
    uint64_t value = a->size == 1   ? ((const uint8_t *)a->values)[i]
                     : a->size == 2 ? ((const uint16_t *)a->values)[i]
                     : a->size == 4 ? ((const uint32_t *)a->values)[i]
                                    : ((const uint64_t *)a->values)[i];
    qp_wide own =
        a->is_bool ? value != 0 : value_of_code(value, (qp_code_type){8 * a->size, a->is_signed});
    if (a->span) {
        uint64_t magnitude = (uint64_t)(own < 0 ? ~own : own);
        note_bits(a->span, (uint32_t)magnitude);
        note_bits(a->span + 1, (uint32_t)(magnitude >> 32));
        note_bits(a->span + 2, own < 0);
    }
    return (uint64_t)own;
}

QP_INLINE void store_sized(void *out, int64_t i, int size, uint64_t value) {
    if (size == 1)
        ((uint8_t *)out)[i] = (uint8_t)value;
    else if (size == 2)
        ((uint16_t *)out)[i] = (uint16_t)value;
    else if (size == 4)
        ((uint32_t *)out)[i] = (uint32_t)value;
    else
        ((uint64_t *)out)[i] = value;
}

typedef struct {
    qp_planes codes;
    int size;
    void *out;
} unpack_arguments;

QP_INLINE void unpack_thread(const unpack_arguments *a, int64_t i) {
    store_sized(a->out, i, a->size, (uint64_t)load_value(a->codes, i));
}

/* Floats on the device, or with no data, one number. */
typedef struct {
    const void *data;
    qp_dtype dtype;
    double scalar;
} float_source;

/* A tensor, less any parameters that are tensors themselves. It has no planes if it is absent. */
typedef struct {
    qp_planes codes;
    int dropped;
    qp_grouping groups;
    float_source params[QP_ROLE_END], levels;
} flat_tensor;

typedef struct {
    flat_tensor own, nested[QP_ROLE_END];
    int64_t first;
    qp_dtype dtype;
    void *out;
} dequantize_arguments;

QP_INLINE double read_float(const float_source *source, int64_t i, double limit) {
    switch (source->dtype) {
    case QP_FLOAT64: return clamp_magnitude(((const double *)source->data)[i], limit);
    case QP_FLOAT32: return ((const float *)source->data)[i];
    case QP_FLOAT16: return widen_float16(((const uint16_t *)source->data)[i]);
    default: return float_of_bits((uint32_t)((const uint16_t *)source->data)[i] << 16);
    }
}

QP_INLINE int64_t group_at(const flat_tensor *tensor, int64_t i) {
    return tensor->groups.size ? qp_group_of(&tensor->groups, i) : 0;
}

QP_INLINE void read_terms(const flat_tensor *tensor, int64_t group, double limit, double *terms) {
    QP_UNROLL
    for (int role = 0; role < QP_ROLE_END; role++) {
        const float_source *source = &tensor->params[role];
        terms[role] = source->data ? read_float(source, group, limit)
                                   : scalar_term(source->scalar, role == QP_SCALE, limit);
    }
}

#define DEFINE_DECODE(real, REAL_MAX)                                                              \
    QP_INLINE real decode_##real(const flat_tensor *tensor, int64_t i, const double *terms) {      \
        uint64_t code = load_code(tensor->codes, i);                                               \
        real whole = tensor->codes.type.is_signed                                                  \
                         ? (real)(int64_t)value_of_code(code, tensor->codes.type)                  \
                         : (real)code;                                                             \
        real level = tensor->levels.data                                                           \
                         ? (real)read_float(&tensor->levels, (int64_t)code, REAL_MAX)              \
                         : QP_DROPPED_LEVEL(whole, (real)(UINT64_C(1) << tensor->dropped));        \
        return QP_DECODE(level, (real)terms[QP_SCALE], (real)terms[QP_BIAS],                       \
                         (real)terms[QP_OFFSET]);                                                  \
    }
DEFINE_DECODE(float, FLT_MAX)
DEFINE_DECODE(double, DBL_MAX)

QP_INLINE void dequantize_thread(const dequantize_arguments *a, int64_t thread) {
    int64_t i = a->first + thread, group = group_at(&a->own, i);
    double terms[QP_ROLE_END];
    read_terms(&a->own, group, a->dtype == QP_FLOAT64 ? DBL_MAX : FLT_MAX, terms);
    QP_UNROLL
    for (int role = 0; role < QP_ROLE_END; role++) {
        const flat_tensor *nested = &a->nested[role];
        if (!nested->codes.type.bits)
            continue;
        double own_terms[QP_ROLE_END];
        read_terms(nested, group_at(nested, group), FLT_MAX, own_terms);
        terms[role] = clamp_magnitude(decode_float(nested, group, own_terms), FLT_MAX);
    }
    if (a->dtype == QP_FLOAT64) {
        ((double *)a->out)[thread] = clamp_magnitude(decode_double(&a->own, i, terms), DBL_MAX);
        return;
    }
    float value = (float)clamp_magnitude(decode_float(&a->own, i, terms), largest_float(a->dtype));
    if (a->dtype == QP_FLOAT32)
        ((float *)a->out)[thread] = value;
    else
        ((uint16_t *)a->out)[thread] =
            a->dtype == QP_FLOAT16 ? narrow_float16(value) : narrow_bfloat16(value);
}

#endif
