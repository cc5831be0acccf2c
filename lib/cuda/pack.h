/* Kernels between planes and arrays of integers. A thread takes a block, or one element where
 * blocks do not fit. Bytes have kernels of their own, which need fewer registers, and a block of
 * 64-bit elements would need too many. */
#ifndef QP_CUDA_PACK_H
#define QP_CUDA_PACK_H

#include "cuda/blocks.h"

#include "core/strided.h"
#include "kernels/elements.h"

typedef struct {
    const void *values;
    int size;
    bool is_signed, is_bool;
    uint32_t *span; /* optional: the halves of the magnitudes, and the sign */
    qp_planes out;
} pack_arguments;

QP_INLINE void note_span(uint32_t *span, uint64_t magnitudes, bool negative) {
    if (!span)
        return;
    note_bits(span, (uint32_t)magnitudes);
    note_bits(span + 1, (uint32_t)(magnitudes >> 32));
    note_bits(span + 2, negative);
}

QP_INLINE uint64_t pack_element(const pack_arguments *a, int64_t i) {
    uint64_t value = load_element(a->values, i, a->size);
    qp_wide own =
        a->is_bool ? value != 0 : value_of_code(value, (qp_code_type){8 * a->size, a->is_signed});
    note_span(a->span, (uint64_t)(own < 0 ? ~own : own), own < 0);
    return (uint64_t)own;
}

/* The planes start on a word. */
QP_INLINE void pack_block(const pack_arguments *a, int64_t place, int size) {
    uint32_t block[4 * LAYER_WORDS], planes[LAYER_WORDS], sign = 0;
    uint64_t magnitudes = 0;
    owned_word own = {place * WORD_BITS, UINT32_MAX};
    load_block(a->values, place, size, block);
    QP_UNROLL
    for (int layer = size - 1; layer >= 0; layer--) {
        planes_of_layer(block, size, layer, planes);
        sign = layer == size - 1 && a->is_signed ? planes[7] : sign;
        QP_UNROLL
        for (int p = 7; p >= 0; p--) {
            if (size == 1 && p && a->is_bool) {
                planes[0] |= planes[p];
                planes[p] = 0;
            }
            magnitudes |= (uint64_t)(planes[p] != sign) << (8 * layer + p);
            if (8 * layer + p < a->out.type.bits)
                store_bits(a->out, 8 * layer + p, own, planes[p]);
        }
    }
    for (int p = 8 * size; p < a->out.type.bits; p++)
        store_bits(a->out, p, own, sign);
    note_span(a->span, magnitudes, sign);
}

QP_INLINE void pack_bytes_thread(const pack_arguments *a, int64_t place) {
    pack_block(a, place, 1);
}

QP_INLINE void pack_wide_thread(const pack_arguments *a, int64_t place) {
    if (a->size == 2)
        pack_block(a, place, 2);
    else
        pack_block(a, place, 4);
}

typedef struct {
    qp_planes codes;
    int size;
    void *out;
} unpack_arguments;

QP_INLINE void unpack_thread(const unpack_arguments *a, int64_t i) {
    store_element(a->out, i, a->size, (uint64_t)load_value(a->codes, i));
}

QP_INLINE void unpack_block(const unpack_arguments *a, int64_t place, int size) {
    uint32_t block[4 * LAYER_WORDS] = {0}, bytes[LAYER_WORDS];
    QP_UNROLL
    for (int layer = 0; layer < size; layer++) {
        /* Layers past the planes are all alike. */
        if (!layer || 8 * (layer - 1) < a->codes.type.bits)
            load_layer(a->codes, place * WORD_BITS, layer, bytes);
        QP_UNROLL
        for (int lane = 0; lane < WORD_BITS; lane++)
            or_byte_at(block, lane * size + layer, byte_at(bytes, exchanged_place(lane)));
    }
    store_block(a->out, place, size, block);
}

QP_INLINE void unpack_bytes_thread(const unpack_arguments *a, int64_t place) {
    unpack_block(a, place, 1);
}

QP_INLINE void unpack_wide_thread(const unpack_arguments *a, int64_t place) {
    if (a->size == 2)
        unpack_block(a, place, 2);
    else
        unpack_block(a, place, 4);
}

typedef struct {
    const uint8_t *data;
    qp_array_layout layout;
    int size;
    bool big_endian;
    void *out;
} array_arguments;

/* It reads single bytes, since an array needs no alignment. */
QP_INLINE void copy_array_thread(const array_arguments *a, int64_t i) {
    const uint8_t *bytes = a->data + qp_element_offset(&a->layout, i);
    uint64_t value = 0;
    for (int at = 0; at < a->size; at++)
        value = value << 8 | bytes[a->big_endian ? at : a->size - 1 - at];
    store_element(a->out, i, a->size, value);
}

#endif
