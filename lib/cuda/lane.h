/* The vectors of kernels/vector.h with one lane, which is a thread's. A mask is zero or not. */
#ifndef QP_CUDA_LANE_H
#define QP_CUDA_LANE_H

#include "cuda/device.h"

#include "kernels/floats.h"

#include <math.h>

enum { LANES = 1 };

typedef float vfloat;
typedef int32_t vint;
typedef uint32_t vword;
typedef uint32_t vshort; /* two of them */

#define LANE(vector, lane) (&(vector))[lane]

// clang-format off
QP_INLINE vfloat vfloat_of(float value) { return value; }
QP_INLINE vfloat vfloat_load(const float *from) { return *from; }
QP_INLINE void vint_store(int32_t *to, vint value) { *to = value; }
QP_INLINE vint vint_of_bits(vfloat value) { return (vint)bits_of_float(value); }
QP_INLINE vfloat vfloat_of_bits(vint bits) { return float_of_bits((uint32_t)bits); }
QP_INLINE vint vint_truncate(vfloat value) { return (vint)value; }
QP_INLINE vfloat vfloat_of_int(vint value) { return (vfloat)value; }
QP_INLINE bool vint_any(vint mask) { return mask; }
QP_INLINE vint vint_not(vint mask) { return !mask; }
QP_INLINE vint vint_select(vint mask, vint yes, vint no) { return mask ? yes : no; }
QP_INLINE vfloat vfloat_select(vint mask, vfloat yes, vfloat no) { return mask ? yes : no; }
QP_INLINE vfloat vfloat_min(vfloat a, vfloat b) { return a < b ? a : b; }
QP_INLINE vfloat vfloat_max(vfloat a, vfloat b) { return a > b ? a : b; }
QP_INLINE vfloat vfloat_round(vfloat value) { return rintf(value); }
QP_INLINE int first_short(vshort pair) { return (int16_t)pair; }
QP_INLINE int second_short(vshort pair) { return (int16_t)(pair >> 16); }
// clang-format on

QP_INLINE vfloat vfloat_clamp(vfloat value, vfloat low, vfloat high) {
    return vfloat_min(vfloat_max(value, low), high);
}

QP_INLINE vshort vshort_pair(vint first, vint second) {
    return ((vshort)first & 0xffff) | (vshort)second << 16;
}

QP_INLINE vshort vshort_subtract(vshort a, int16_t b) {
    return vshort_pair(first_short(a) - b, second_short(a) - b);
}

QP_INLINE vshort vshort_multiply_high(vshort a, int16_t b) {
    return vshort_pair(first_short(a) * b >> 16, second_short(a) * b >> 16);
}

QP_INLINE int clamp_short(int value, int top) {
    return value < 0 ? 0 : value > top ? top : value;
}

QP_INLINE vshort vshort_clamp(vshort value, int16_t top) {
    return vshort_pair(clamp_short(first_short(value), top), clamp_short(second_short(value), top));
}

QP_INLINE vint vshort_dot_pairs(vshort a, vshort b) {
    return first_short(a) * first_short(b) + second_short(a) * second_short(b);
}

#endif
