/* Transposes of bits and bytes in registers. Each PART_BYTES of a vector is a matrix of its own. */
#ifndef QP_KERNELS_TRANSPOSE_H
#define QP_KERNELS_TRANSPOSE_H

#include "kernels/vector.h"

#include "kernels/exchange.h"

/* Transposes the bytes of `count` vectors, read as a matrix with that many rows. Both counts are
 * powers of two, up to PART_BYTES. */
QP_INLINE void transpose_bytes(vbyte *vectors, int count, int rows) {
#pragma GCC unroll 4
    for (int done = 1; done < rows; done *= 2) {
        vbyte zipped[PART_BYTES];
#pragma GCC unroll 8
        for (int i = 0; i < count / 2; i++) {
            zipped[2 * i] = vbyte_zip_low(vectors[i], vectors[i + count / 2]);
            zipped[2 * i + 1] = vbyte_zip_high(vectors[i], vectors[i + count / 2]);
        }
#pragma GCC unroll 16
        for (int i = 0; i < count; i++)
            vectors[i] = zipped[i];
    }
}

/* A vector of each plane becomes 8 * VECTOR_BYTES codes. `sign` is the weight of a sign plane. */
QP_INLINE void words_to_codes(const uint8_t *planes, int64_t stride, int bits, uint8_t sign,
                              uint8_t *codes) {
    vword words[8];
    vbyte bytes[8];
#pragma GCC unroll 8
    for (int p = 0; p < 8; p++)
        words[p] = p < bits ? (vword)vbyte_load(planes + p * stride) : (vword){0};
    exchange_eight(words, 1);
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++)
        bytes[i] = bits < 8 && sign ? ((vbyte)words[7 - i] ^ sign) - sign : (vbyte)words[7 - i];
    transpose_bytes(bytes, 8, 8);
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++)
        vbyte_store_parts(codes + i * PART_BYTES, 8 * PART_BYTES, bytes[i]);
}

QP_INLINE void codes_to_words(const uint8_t *codes, int bits, uint8_t *planes, int64_t stride) {
    vword words[8];
    vbyte bytes[8];
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++)
        bytes[i] = vbyte_load_parts(codes + i * PART_BYTES, 8 * PART_BYTES);
    transpose_bytes(bytes, 8, PART_BYTES);
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++)
        words[7 - i] = (vword)bytes[i];
    exchange_eight(words, 1);
#pragma GCC unroll 8
    for (int p = 0; p < bits; p++)
        vbyte_store(planes + p * stride, (vbyte)words[p]);
}

#endif
