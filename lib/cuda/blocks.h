/* A block is 32 elements of an array, held in one thread's registers as the words that they fill.
 * A layer is the same byte of each, which makes a word of eight planes. */
#ifndef QP_CUDA_BLOCKS_H
#define QP_CUDA_BLOCKS_H

#include "cuda/words.h"

#include "kernels/exchange.h"

enum { BLOCK_ALIGNMENT = 16, LAYER_WORDS = 8 };

typedef struct __attribute__((aligned(BLOCK_ALIGNMENT), may_alias)) {
    uint32_t words[4];
} quad;

/* The whole blocks of an array, if it is aligned for them. */
QP_INLINE int64_t blocks_in(const void *array, int64_t count) {
    return (uintptr_t)array % BLOCK_ALIGNMENT ? 0 : count / WORD_BITS;
}

QP_INLINE void load_block(const void *array, int64_t place, int size, uint32_t *block) {
    QP_UNROLL
    for (int i = 0; i < 2 * size; i++) {
        quad loaded = ((const quad *)array)[place * 2 * size + i];
        QP_UNROLL
        for (int j = 0; j < 4; j++)
            block[4 * i + j] = loaded.words[j];
    }
}

QP_INLINE void store_block(void *array, int64_t place, int size, const uint32_t *block) {
    QP_UNROLL
    for (int i = 0; i < 2 * size; i++)
        ((quad *)array)[place * 2 * size + i] =
            (quad){{block[4 * i], block[4 * i + 1], block[4 * i + 2], block[4 * i + 3]}};
}

QP_INLINE uint32_t byte_at(const uint32_t *words, int at) {
    return words[at / 4] >> 8 * (at % 4) & 0xff;
}

QP_INLINE void or_byte_at(uint32_t *words, int at, uint32_t byte) {
    words[at / 4] |= byte << 8 * (at % 4);
}

/* Which byte of eight exchanged planes holds an element's bits. */
QP_INLINE int exchanged_place(int lane) {
    int bit = WORD_BITS - 1 - lane;
    return bit % 8 * 4 + bit / 8;
}

QP_INLINE void planes_of_layer(const uint32_t *block, int size, int layer, uint32_t *planes) {
    QP_UNROLL
    for (int p = 0; p < LAYER_WORDS; p++)
        planes[p] = 0;
    QP_UNROLL
    for (int lane = 0; lane < WORD_BITS; lane++)
        or_byte_at(planes, exchanged_place(lane), byte_at(block, lane * size + layer));
    exchange_eight(planes, 1);
}

/* Leaves an element's byte at its exchanged_place. Codes go on with their sign. */
QP_INLINE void load_layer(qp_planes codes, int64_t first, int layer, uint32_t *bytes) {
    uint32_t sign = codes.type.is_signed ? load_bits(codes, codes.type.bits - 1, first) : 0;
    QP_UNROLL
    for (int p = 0; p < LAYER_WORDS; p++)
        bytes[p] = 8 * layer + p < codes.type.bits ? load_bits(codes, 8 * layer + p, first) : sign;
    exchange_eight(bytes, 1);
}

/* The first `count` of a block of codes, which have up to 16 planes. */
QP_INLINE void store_codes(qp_planes out, int64_t first, int count, const int32_t *codes) {
    QP_UNROLL
    for (int layer = 0; layer < 2; layer++) {
        if (8 * layer >= out.type.bits)
            return;
        uint32_t planes[LAYER_WORDS];
        planes_of_layer((const uint32_t *)codes, sizeof *codes, layer, planes);
        QP_UNROLL
        for (int p = 0; p < LAYER_WORDS; p++)
            if (8 * layer + p < out.type.bits)
                store_run(out, 8 * layer + p, first, count, planes[p]);
    }
}

#endif
