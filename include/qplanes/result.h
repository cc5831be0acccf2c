/* What the operations on packed tensors share: their operands and their results.
 *
 * Elements behave as unbounded integers. A result gets the planes that its operands' types need, up
 * to 64, and a value that does not fit is QP_ERROR_OVERFLOW. Operands may differ in width and sign,
 * and broadcast as in NumPy. Axes and indices count from the end when they are negative.
 *
 * Integer operations refuse a tensor whose parameters change its values; pass qp_tensor_codes.
 * Operations that only move elements keep the parameters, or refuse if that would not be exact.
 */
#ifndef QPLANES_RESULT_H
#define QPLANES_RESULT_H

#include <qplanes/tensor.h>

/* In place of an axis: all the elements, in row-major order. */
#define QP_ALL_AXES INT32_MIN

/* A tensor, or else the scalar high * 2^64 + low, whose magnitude is below 2^96. */
typedef struct qp_operand {
    const qp_tensor *tensor;
    uint64_t low;
    int64_t high;
    bool is_bool;
} qp_operand;

static inline qp_operand qp_of(const qp_tensor *tensor) {
    qp_operand operand = {tensor, 0, 0, false};
    return operand;
}

static inline qp_operand qp_int(int64_t value) {
    qp_operand operand = {NULL, (uint64_t)value, value < 0 ? -1 : 0, false};
    return operand;
}

static inline qp_operand qp_uint(uint64_t value) {
    qp_operand operand = {NULL, value, 0, false};
    return operand;
}

static inline qp_operand qp_bool(bool value) {
    qp_operand operand = {NULL, value, 0, true};
    return operand;
}

/* What becomes of a value that does not fit. */
typedef enum qp_overflow {
    QP_CHECK, /* an error that names the width needed */
    QP_WRAP,
    QP_SATURATE
} qp_overflow;

/* Options for a result. With `into`, the call's `out` may be NULL, and otherwise gets a view of it.
 * `into` may overlap the inputs. An overflow can leave it undefined, but never changes an input. */
typedef struct qp_result {
    size_t size;
    int bits; /* with is_signed, names the type */
    bool is_signed;
    qp_overflow overflow;
    qp_tensor *into;    /* it keeps its type; only results element by element broadcast to it */
    const char *device; /* for a result with no tensor among its operands; NULL for "cpu" */
} qp_result;

#endif
