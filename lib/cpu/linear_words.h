/* Products with a word of each plane, in registers.
 *
 * Each 32-bit lane of a word is a span of 32 weights with one scale and bias. Exchanging bits
 * between the planes leaves each code as a field of its lane, at a place that we call its slot.
 * Activations and sums are kept in that order, so that the weights never have to be moved. */
#ifndef QP_CPU_LINEAR_WORDS_H
#define QP_CPU_LINEAR_WORDS_H

#include "cpu/bit_runs.h"
#include "cpu/linear.h"

enum { WIDEST_FIELD = 16, AHEAD_BYTES = 512 };

/* A word's worth of activations, or of sums. */
typedef struct {
    vfloat slots[SPAN];
    vfloat plain; /* each span's total of activations, or what all of its sums gain */
} float_word;

typedef struct {
    vbyte slots[8]; /* byte q of a lane of vector i is slot 8 q + i */
    vfloat scales, totals;
} byte_word;

/* A row of weights is factor * field + term, with one of each for a span. */
typedef struct {
    const uint8_t *planes;
    int64_t stride;
    uint64_t sign_flip; /* makes signed codes count from their least */
    const float *factors, *terms;
    uintptr_t upcoming; /* a vector to prefetch with each word */
    int words;
} stored_row;

/* A plane's first element is the high bit of a byte. */
QP_INLINE int element_in_slot(int slot) {
    return slot ^ 7;
}

QP_INLINE int field_width(int bits) {
    return bits <= 2 ? bits : bits <= 4 ? 4 : bits <= 8 ? 8 : WIDEST_FIELD;
}

/* A field is converted where it lies in its half of the lane, and so is too large by 2^this. */
QP_INLINE int slot_shift(int slot, int width) {
    return slot % 16 / width * width;
}

/* What is taken off a field. Wide codes lie near their middle, and would cancel against a term. */
QP_INLINE int field_centre(int bits) {
    return bits > 4 ? 1 << (bits - 1) : 0;
}

/* The planes from `lowest` on, as fields. Slot s is in fields[s % width]. */
QP_INLINE void load_fields(const stored_row *row, int word, int lowest, int bits, int width,
                           vword *fields) {
#pragma GCC unroll 16
    for (int i = 0; i < width; i++) {
        int p = lowest + i;
        const uint8_t *at = row->planes + p * row->stride + (int64_t)word * VECTOR_BYTES;
        fields[i] = (vword){0};
        if (p < bits) {
            __builtin_prefetch(at + AHEAD_BYTES);
            fields[i] = (vword)vbyte_load(at);
        }
        if (p == bits - 1)
            fields[i] ^= row->sign_flip;
    }
    if (lowest == 0)
        prefetch(row->upcoming + (uintptr_t)word * VECTOR_BYTES, 1);
    exchange_words(fields, width, 1);
}

QP_INLINE vfloat slot_value(const vword *fields, int slot, int bits, int width) {
    int shift = slot_shift(slot, width);
    vint half = (vint)(fields[slot % width] >> (slot & 16));
    vint field = half & ((1 << width) - 1) << shift;
    return vfloat_of_int(width > 4 ? field - (field_centre(bits) << shift) : field);
}

QP_INLINE float dot_floats(const stored_row *row, const float_word *x, int bits, int width) {
    enum { CHAINS = 4 };
    vfloat total = {0};
    for (int word = 0; word < row->words; word++) {
        vword fields[WIDEST_FIELD];
        load_fields(row, word, 0, bits, width, fields);
        vfloat sums[CHAINS];
#pragma GCC unroll 32
        for (int slot = 0; slot < SPAN; slot++) {
            vfloat value = slot_value(fields, slot, bits, width), own = x[word].slots[slot];
            sums[slot % CHAINS] =
                slot < CHAINS ? value * own : vfloat_multiply_add(value, own, sums[slot % CHAINS]);
        }
        total += vfloat_multiply_add(sums[0] + sums[1] + (sums[2] + sums[3]),
                                     vfloat_load(row->factors + word * LANES),
                                     x[word].plain * vfloat_load(row->terms + word * LANES));
    }
    return vfloat_sum(total);
}

/* Up to four planes, whose products fit a partial sum on every target. */
QP_INLINE vint dot_layer(const stored_row *row, int word, const byte_word *x, int lowest,
                         int bits) {
    int width = field_width((int)qp_min(bits - lowest, 4));
    vword fields[4];
    load_fields(row, word, lowest, bits, width, fields);
    vproducts sums[2] = {0};
    QP_UNROLL
    for (int i = 0; i < 8; i++) {
        vbyte codes = (vbyte)(fields[i % width] >> i / width * width) & (uint8_t)((1 << width) - 1);
        sums[i % 2] = vproducts_add(sums[i % 2], codes, x->slots[i]);
    }
    return vproducts_widen(sums[0] + sums[1]);
}

QP_INLINE float dot_bytes(const stored_row *row, const byte_word *x, int bits) {
    vfloat products = {0}, terms = {0};
#pragma GCC unroll 2
    for (int word = 0; word < row->words; word++) {
        vint sum = dot_layer(row, word, &x[word], 0, bits);
        if (bits > 4)
            sum += dot_layer(row, word, &x[word], 4, bits) * 16;
        products = vfloat_multiply_add(vfloat_of_int(sum) * x[word].scales,
                                       vfloat_load(row->factors + word * LANES), products);
        terms = vfloat_multiply_add(x[word].totals, vfloat_load(row->terms + word * LANES), terms);
    }
    return vfloat_sum(products + terms);
}

QP_INLINE void add_multiple(const stored_row *row, float activation, float_word *sums, int bits,
                            int width) {
    for (int word = 0; word < row->words; word++) {
        vword fields[WIDEST_FIELD];
        load_fields(row, word, 0, bits, width, fields);
        vfloat factor = vfloat_load(row->factors + word * LANES) * activation;
#pragma GCC unroll 32
        for (int slot = 0; slot < SPAN; slot++)
            sums[word].slots[slot] = vfloat_multiply_add(slot_value(fields, slot, bits, width),
                                                         factor, sums[word].slots[slot]);
        sums[word].plain += vfloat_load(row->terms + word * LANES) * activation;
    }
}

#endif
