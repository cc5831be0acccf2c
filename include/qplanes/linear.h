/* Floats times packed weights, which stay packed. */
#ifndef QPLANES_LINEAR_H
#define QPLANES_LINEAR_H

#include <qplanes/tensor.h>

typedef struct qp_linear_options {
    size_t size;
    const qp_array *bias; /* floats, one for each output */
    bool inputs_first;    /* the weights are [in, out], not [out, in] */
    /* Rounds each 32 activations of a row to int8 under one scale, for an error of about 0.5%. It
     * is faster on the CPU with [out, in] weights of up to 8 planes and no `levels`. */
    bool int8_activations;
} qp_linear_options;

/* Multiplies `x`, [..., in], by the values of a matrix, and writes [..., out] to `out`.
 *
 * `x` is float32, float16 or bfloat16, and `out` is aligned and of the same type. Both are on the
 * weights' device, and must not overlap. Sums are in float32. Their rounding depends on the device,
 * the instruction set and the number of rows, but not on the number of threads. */
QP_API qp_status qp_linear(const qp_array *x, const qp_tensor *weights,
                           const qp_linear_options *options, void *out, qp_error *error);

#endif
