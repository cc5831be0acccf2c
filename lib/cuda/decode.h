/* Kernels that turn codes into values. A thread takes one element, or a block of one group. */
#ifndef QP_CUDA_DECODE_H
#define QP_CUDA_DECODE_H

#include "cuda/blocks.h"

#include "kernels/decode.h"
#include "kernels/elements.h"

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
    return clamp_magnitude(load_float(source->data, i, source->dtype), limit);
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
    QP_INLINE real level_as_##real(const flat_tensor *tensor, real code) {                         \
        return QP_DROPPED_LEVEL(code, (real)(UINT64_C(1) << tensor->dropped));                     \
    }                                                                                              \
    QP_INLINE real decode_##real(real level, const real *terms, real limit) {                      \
        real value = QP_DECODE(level, terms[QP_SCALE], terms[QP_BIAS], terms[QP_OFFSET]);          \
        return value > limit ? limit : value < -limit ? -limit : value;                            \
    }                                                                                              \
    QP_INLINE real element_as_##real(const flat_tensor *tensor, int64_t i, const double *terms,    \
                                     real limit) {                                                 \
        uint64_t code = load_code(tensor->codes, i);                                               \
        real whole = tensor->codes.type.is_signed                                                  \
                         ? (real)(int64_t)value_of_code(code, tensor->codes.type)                  \
                         : (real)code;                                                             \
        real level = tensor->levels.data                                                           \
                         ? (real)read_float(&tensor->levels, (int64_t)code, REAL_MAX)              \
                         : level_as_##real(tensor, whole);                                         \
        real own[QP_ROLE_END] = {(real)terms[0], (real)terms[1], (real)terms[2]};                  \
        return decode_##real(level, own, limit);                                                   \
    }
DEFINE_DECODE(float, FLT_MAX)
DEFINE_DECODE(double, DBL_MAX)

QP_INLINE void terms_of_element(const dequantize_arguments *a, int64_t i, double *terms) {
    int64_t group = group_at(&a->own, i);
    read_terms(&a->own, group, a->dtype == QP_FLOAT64 ? DBL_MAX : FLT_MAX, terms);
    QP_UNROLL
    for (int role = 0; role < QP_ROLE_END; role++) {
        const flat_tensor *nested = &a->nested[role];
        if (!nested->codes.type.bits)
            continue;
        double own_terms[QP_ROLE_END];
        read_terms(nested, group_at(nested, group), FLT_MAX, own_terms);
        terms[role] = element_as_float(nested, group, own_terms, FLT_MAX);
    }
}

QP_INLINE uint32_t pattern_of(float value, qp_dtype dtype) {
    return dtype == QP_FLOAT32   ? bits_of_float(value)
           : dtype == QP_FLOAT16 ? to_float16(value)
                                 : narrow_bfloat16(value);
}

QP_INLINE float decode_element(const dequantize_arguments *a, int64_t i, float limit) {
    double terms[QP_ROLE_END];
    terms_of_element(a, i, terms);
    return element_as_float(&a->own, i, terms, limit);
}

QP_INLINE void dequantize_thread(const dequantize_arguments *a, int64_t thread) {
    int64_t i = a->first + thread;
    if (a->dtype == QP_FLOAT64) {
        double terms[QP_ROLE_END];
        terms_of_element(a, i, terms);
        ((double *)a->out)[thread] = element_as_double(&a->own, i, terms, DBL_MAX);
        return;
    }
    float value = decode_element(a, i, largest_float(a->dtype));
    store_element(a->out, thread, a->dtype == QP_FLOAT32 ? 4 : 2, pattern_of(value, a->dtype));
}

/* For up to eight planes, with no table and no float64. */
QP_INLINE void decode_block(const dequantize_arguments *a, int64_t first, float limit,
                            float *values) {
    uint32_t bytes[LAYER_WORDS];
    load_layer(a->own.codes, first, 0, bytes);
    double wide[QP_ROLE_END];
    terms_of_element(a, first, wide);
    float terms[QP_ROLE_END] = {(float)wide[0], (float)wide[1], (float)wide[2]};
    int sign = a->own.codes.type.is_signed ? 0x80 : 0;
    QP_UNROLL
    for (int lane = 0; lane < WORD_BITS; lane++) {
        int code = (int)byte_at(bytes, exchanged_place(lane));
        float level = level_as_float(&a->own, (float)((code ^ sign) - sign));
        values[lane] = decode_float(level, terms, limit);
    }
}

QP_INLINE void store_values(void *out, int64_t place, const float *values, qp_dtype dtype) {
    int size = dtype == QP_FLOAT32 ? 4 : 2;
    uint32_t block[4 * LAYER_WORDS] = {0};
    QP_UNROLL
    for (int lane = 0; lane < WORD_BITS; lane++)
        block[lane * size / 4] |= pattern_of(values[lane], dtype) << 8 * (lane * size % 4);
    store_block(out, place, size, block);
}

QP_INLINE void dequantize_blocks_thread(const dequantize_arguments *a, int64_t place) {
    float values[WORD_BITS];
    decode_block(a, a->first + place * WORD_BITS, largest_float(a->dtype), values);
    if (a->dtype == QP_FLOAT32)
        store_values(a->out, place, values, QP_FLOAT32);
    else if (a->dtype == QP_FLOAT16)
        store_values(a->out, place, values, QP_FLOAT16);
    else
        store_values(a->out, place, values, QP_BFLOAT16);
}

#endif
