/* The circuits, with a vector for their word. */
#ifndef QP_CPU_WORDS_H
#define QP_CPU_WORDS_H

#include "cpu/bit_runs.h"

typedef vword word;

QP_INLINE word word_load(const uint8_t *from) {
    return (word)vbyte_load(from);
}

/* Unlike memcpy, a store of this type is known to leave the caller's variables alone. */
QP_INLINE void word_store(uint8_t *to, word value) {
    *(word *)to = value;
}

QP_INLINE bool word_any(word value) {
    return vword_any(value);
}

#include "kernels/circuits.h"

QP_INLINE number number_of(qp_planes planes) {
    return (number){planes.base + (planes.offset >> 3), planes.stride, planes.type.bits,
                    planes.type.is_signed};
}

QP_INLINE number word_at(number n, int64_t index) {
    n.base += index * VECTOR_BYTES;
    return n;
}

/* Words of the planes that start on a byte: the planes themselves, or a copy in `buffer`. */
QP_INLINE number aligned_words(qp_planes planes, int words, word *buffer) {
    if (!(planes.offset & 7))
        return number_of(planes);
    number from = number_of(planes);
    for (int p = 0; p < planes.type.bits; p++)
#pragma GCC unroll 2
        for (int w = 0; w < words; w++)
            buffer[p * words + w] =
                load_word(word_at(from, w).base + p * from.stride, planes.offset & 7);
    return number_of(planes_in(buffer, words * VECTOR_BYTES, planes.type));
}

#endif
