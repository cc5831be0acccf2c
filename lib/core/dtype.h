#ifndef QP_CORE_DTYPE_H
#define QP_CORE_DTYPE_H

#include <qplanes/tensor.h>

#include "core/error.h"

/* Bool counts as an integer type. */
bool qp_dtype_is_integer(qp_dtype dtype);
/* The floats that kernels compute on: all but the 8-bit ones. */
bool qp_dtype_is_wide_float(qp_dtype dtype);
/* The name, or "no valid type", for messages. */
const char *qp_dtype_label(qp_dtype dtype);

/* A range of integers: `bits` planes, the last of them a sign if is_signed. */
typedef struct qp_code_type {
    int bits;
    bool is_signed;
} qp_code_type;

QP_INLINE bool qp_code_type_fits(qp_code_type inner, qp_code_type outer) {
    return inner.is_signed <= outer.is_signed &&
           inner.bits - inner.is_signed <= outer.bits - outer.is_signed;
}

/* The integers that a dtype holds. */
qp_code_type qp_dtype_range(qp_dtype dtype);
/* `preferred` if it holds the range, or else the narrowest integer type that does. */
qp_dtype qp_dtype_holding(qp_code_type range, qp_dtype preferred);

#endif
