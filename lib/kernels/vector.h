/* The thin layer under the kernels: vectors as wide as the target's registers.
 * Arithmetic uses C's operators, and each function gives the same bits on every target, but for
 * vfloat_multiply_add and vfloat_sum. */
#ifndef QP_KERNELS_VECTOR_H
#define QP_KERNELS_VECTOR_H

#include "core/common.h"

#if defined(__AVX512BW__)
#define VECTOR_BYTES 64
#elif defined(__AVX2__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

enum { LANES = VECTOR_BYTES / 4, PART_BYTES = 16 };

typedef uint8_t vbyte __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t vshort __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t vint __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t vword __attribute__((vector_size(VECTOR_BYTES)));
typedef float vfloat __attribute__((vector_size(VECTOR_BYTES)));
typedef double vdouble __attribute__((vector_size(VECTOR_BYTES)));

QP_INLINE vbyte vbyte_load(const void *from) {
    vbyte value;
    memcpy(&value, from, sizeof value);
    return value;
}

QP_INLINE void vbyte_store(void *to, vbyte value) {
    memcpy(to, &value, sizeof value);
}

QP_INLINE vfloat vfloat_load(const void *from) {
    return (vfloat)vbyte_load(from);
}

QP_INLINE void vint_store(void *to, vint value) {
    vbyte_store(to, (vbyte)value);
}

/* Code that keeps to these, and not to casts or subscripts, also compiles with cuda/lane.h. */
#define LANE(vector, lane) (vector)[lane]

QP_INLINE vint vint_of_bits(vfloat value) {
    return (vint)value;
}

QP_INLINE vfloat vfloat_of_bits(vint bits) {
    return (vfloat)bits;
}

QP_INLINE vint vint_truncate(vfloat value) {
    return __builtin_convertvector(value, vint);
}

QP_INLINE vfloat vfloat_of_int(vint value) {
    return __builtin_convertvector(value, vfloat);
}

QP_INLINE vint vint_not(vint mask) {
    return ~mask;
}

QP_INLINE vint vint_select(vint mask, vint yes, vint no) {
    return (mask & yes) | (~mask & no);
}

QP_INLINE vshort vshort_pair(vint first, vint second) {
    return (vshort)((first & 0xffff) | second * 0x10000);
}

QP_INLINE vshort vshort_subtract(vshort a, int16_t b) {
    return a - b;
}

QP_INLINE vfloat vfloat_of(float value) {
    return value - (vfloat){0};
}

QP_INLINE vfloat vfloat_select(vint mask, vfloat yes, vfloat no) {
    return (vfloat)vint_select(mask, (vint)yes, (vint)no);
}

QP_INLINE bool vint_any(vint values) {
    int32_t any = 0;
    for (int lane = 0; lane < LANES; lane++)
        any |= values[lane];
    return any;
}

/* Each target defines:
 *   vfloat_min, vfloat_max    the second operand if either is NaN
 *   vfloat_round              to nearest, ties to even, for magnitudes under 2^22
 *   vfloat_multiply_add       a * b + c, which rounds once where that is faster
 *   vfloat_sum                of the lanes, in any order
 *   vfloat_zip_low, _high     the lanes of two vectors' halves, alternating
 *   vshort_clamp              to 0..top
 *   vshort_multiply_high      the top halves of the signed products
 *   vshort_dot_pairs          the sum of each lane's two products
 *   vint_load_bytes           one byte per lane, with or without its sign
 *   vbyte_to_planes           bit p of each byte, to VECTOR_BYTES / 8 bytes of plane p
 *   vbyte_from_planes         the reverse; the top plane sets the bits of `top_weight`
 *   vbyte_stream, _fence      aligned stores that bypass the cache, and their completion
 *   vbyte_reverse             the bytes in the opposite order
 *   vword_any                 whether any bit is set
 *   vbyte_zip_low, _high      as for floats, but within each part of PART_BYTES
 *   vbyte_load_parts          with the parts `pitch` bytes apart; vbyte_store_parts too
 *   vword_add_common_ones     adds the count of the bits that two words share to a partial sum,
 *                             up to MOST_ONES_STEPS times
 *   vword_widen_ones          turns that into a sum in each lane
 *   vproducts_add             adds products of unsigned and signed bytes, two at a time, to a
 *                             `vproducts`, whose sums may reach MOST_PARTIAL_PRODUCT
 *   vproducts_widen           turns that into a sum in each 32-bit lane
 *   vint_totals               optional: lane i is the total of vector i
 *   DOT_UNSIGNED_BITS         the widest unsigned bytes for vproducts_add
 *   FEWEST_TRANSPOSED_BITS    the narrowest codes that transpose.h packs and unpacks faster
 *   POPCOUNT_HISTOGRAM_BITS   the widest codes that are counted faster in planes than in bytes */
#if VECTOR_BYTES == 64
#include "kernels/vector_avx512.h"
#elif VECTOR_BYTES == 32
#include "kernels/vector_avx2.h"
#else
#include "kernels/vector_portable.h"
#endif

/* These touch only the first bytes of memory. A load gives zeros after them. */
#ifndef VECTOR_HAS_MASKS
QP_INLINE vbyte vbyte_load_first(const void *from, int count) {
    vbyte value = {0};
    memcpy(&value, from, count);
    return value;
}

QP_INLINE void vbyte_store_first(void *to, vbyte value, int count) {
    memcpy(to, &value, count);
}
#endif

#ifndef VECTOR_HAS_TOTALS
QP_INLINE vint vint_totals(vint sums[LANES]) {
#pragma GCC unroll 4
    for (int half = LANES / 2; half; half /= 2)
#pragma GCC unroll 8
        for (int i = 0; i < half; i++)
            sums[i] = (vint)vfloat_zip_low((vfloat)sums[i], (vfloat)sums[i + half]) +
                      (vint)vfloat_zip_high((vfloat)sums[i], (vfloat)sums[i + half]);
    return sums[0];
}
#endif

QP_INLINE vword vword_add_ones(vword partial, vword value) {
    return vword_add_common_ones(partial, value, ~(vword){0});
}

QP_INLINE vword vword_popcount(vword value) {
    return vword_widen_ones(vword_add_ones((vword){0}, value));
}

QP_INLINE vint vint_dot_bytes(vint sum, vbyte unsigned_bytes, vbyte signed_bytes) {
    return sum + vproducts_widen(vproducts_add((vproducts){0}, unsigned_bytes, signed_bytes));
}

QP_INLINE uint64_t vword_sum(vword values) {
    uint64_t sum = 0;
    for (int lane = 0; lane < VECTOR_BYTES / 8; lane++)
        sum += values[lane];
    return sum;
}

/* NaN becomes `low`. */
QP_INLINE vfloat vfloat_clamp(vfloat value, vfloat low, vfloat high) {
    return vfloat_min(vfloat_max(value, low), high);
}

QP_INLINE void vfloat_transpose(vfloat square[LANES]) {
#pragma GCC unroll 4
    for (int width = 1; width < LANES; width *= 2) {
        vfloat zipped[LANES];
#pragma GCC unroll 8
        for (int i = 0; i < LANES / 2; i++) {
            zipped[2 * i] = vfloat_zip_low(square[i], square[i + LANES / 2]);
            zipped[2 * i + 1] = vfloat_zip_high(square[i], square[i + LANES / 2]);
        }
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++)
            square[i] = zipped[i];
    }
}

#endif
