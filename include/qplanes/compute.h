/* Making tensors, and exact integer arithmetic on their planes. See result.h for the rules. */
#ifndef QPLANES_COMPUTE_H
#define QPLANES_COMPUTE_H

#include <qplanes/result.h>

/* ---- Making tensors. Each has the narrowest type that holds what it could contain. ---- */

/* The value, broadcast to the shape. */
QP_API qp_status qp_full(int ndim, const int64_t *shape, qp_operand value, const qp_result *how,
                         qp_tensor **out, qp_error *error);
/* start, start + step, and so on, short of `stop`. All three are scalars. */
QP_API qp_status qp_arange(qp_operand start, qp_operand stop, qp_operand step, const qp_result *how,
                           qp_tensor **out, qp_error *error);

/* A random element depends only on the seed, the distribution and its row-major position. */

/* From the scalar `low` to the scalar high - 1. */
QP_API qp_status qp_random_uniform(int ndim, const int64_t *shape, qp_operand low, qp_operand high,
                                   uint64_t seed, const qp_result *how, qp_tensor **out,
                                   qp_error *error);
QP_API qp_status qp_random_bernoulli(int ndim, const int64_t *shape, double probability,
                                     uint64_t seed, const qp_result *how, qp_tensor **out,
                                     qp_error *error);
/* Rounded to the nearest integer. |mean| + 9 * deviation must be below 2^51. */
QP_API qp_status qp_random_normal(int ndim, const int64_t *shape, double mean, double deviation,
                                  uint64_t seed, const qp_result *how, qp_tensor **out,
                                  qp_error *error);

/* ---- Element by element ---- */

typedef enum qp_operation {
    /* One operand */
    QP_CAST, /* the same values, for a result that names its type */
    QP_NEGATE,
    QP_ABS,
    QP_SIGN,
    QP_NOT,      /* -x - 1, or the opposite of a bool */
    QP_POPCOUNT, /* the ones in the magnitude */
    /* Two */
    QP_ADD,
    QP_SUBTRACT,
    QP_MULTIPLY,
    QP_DIVIDE, /* towards zero */
    QP_FLOOR_DIVIDE,
    QP_FMOD,      /* with the dividend's sign */
    QP_REMAINDER, /* with the divisor's sign */
    QP_POWER,
    QP_MINIMUM,
    QP_MAXIMUM,
    QP_AND,
    QP_OR,
    QP_XOR,
    QP_SHIFT_LEFT,
    QP_SHIFT_RIGHT,
    QP_EQUAL,
    QP_NOT_EQUAL,
    QP_LESS,
    QP_LESS_EQUAL,
    QP_GREATER,
    QP_GREATER_EQUAL,
    /* Three */
    QP_CLAMP, /* minimum(maximum(a, b), c) */
    QP_WHERE, /* b where a is not zero, and c elsewhere */
    QP_OPERATION_END
} qp_operation;

/* A zero divisor is QP_ERROR_ZERO_DIVISION. A negative shift or exponent is QP_ERROR_ARGUMENT. */
QP_API qp_status qp_unary(qp_operation operation, qp_operand a, const qp_result *how,
                          qp_tensor **out, qp_error *error);
QP_API qp_status qp_binary(qp_operation operation, qp_operand a, qp_operand b, const qp_result *how,
                           qp_tensor **out, qp_error *error);
QP_API qp_status qp_ternary(qp_operation operation, qp_operand a, qp_operand b, qp_operand c,
                            const qp_result *how, qp_tensor **out, qp_error *error);
/* A copy in the narrowest type that holds the values. */
QP_API qp_status qp_fit(const qp_tensor *tensor, qp_tensor **out, qp_error *error);

/* ---- Along an axis, or QP_ALL_AXES ---- */

typedef enum qp_reduction {
    QP_SUM,
    QP_PRODUCT,
    QP_MIN,
    QP_MAX,
    QP_ARGMIN, /* ties go to the lowest index */
    QP_ARGMAX,
    QP_MEAN, /* towards zero */
    QP_ANY,
    QP_ALL,
    QP_COUNT_NONZERO,
    QP_REDUCTION_END
} qp_reduction;

/* The result lacks the axis. The extremes and mean of nothing are QP_ERROR_ARGUMENT. */
QP_API qp_status qp_reduce(qp_reduction reduction, const qp_tensor *tensor, int axis,
                           const qp_result *how, qp_tensor **out, qp_error *error);
/* QP_MIN or QP_MAX, with the index of each. */
QP_API qp_status qp_reduce_with_indices(qp_reduction reduction, const qp_tensor *tensor, int axis,
                                        qp_tensor **values, qp_tensor **indices, qp_error *error);
/* The running QP_SUM, QP_PRODUCT, QP_MIN or QP_MAX. */
QP_API qp_status qp_scan(qp_reduction reduction, const qp_tensor *tensor, int axis,
                         const qp_result *how, qp_tensor **out, qp_error *error);
/* Entry i counts the elements that equal low + i. Other elements are QP_ERROR_INDEX. */
QP_API qp_status qp_histogram(const qp_tensor *tensor, qp_operand low, int64_t bins,
                              const qp_result *how, qp_tensor **out, qp_error *error);
/* The least and greatest code, as scalars. Both are 0 for an empty tensor. */
QP_API qp_status qp_extremes(const qp_tensor *tensor, qp_operand *least, qp_operand *greatest,
                             qp_error *error);

/* ---- Matrices ---- */

/* As NumPy's matmul: a vector counts as a row or a column, and leading axes broadcast. */
QP_API qp_status qp_matmul(const qp_tensor *a, const qp_tensor *b, const qp_result *how,
                           qp_tensor **out, qp_error *error);
/* For [m, d] and [n, d], the [m, n] counts of the places where two rows differ. */
QP_API qp_status qp_hamming(const qp_tensor *a, const qp_tensor *b, const qp_result *how,
                            qp_tensor **out, qp_error *error);
/* For each row of `a`, the k nearest rows of `b`, as two [m, k] tensors. Ties go to the first. */
QP_API qp_status qp_hamming_nearest(const qp_tensor *a, const qp_tensor *b, int64_t k,
                                    qp_tensor **distances, qp_tensor **indices, qp_error *error);

#endif
