/* Takes an operation's result to where its caller wants it. The operation writes planes of its own
 * choice of type, which are the caller's if they can be, and are otherwise cast afterwards. */
#ifndef QP_OPS_OUTPUT_H
#define QP_OPS_OUTPUT_H

#include "ops/operands.h"

typedef struct qp_output {
    qp_result how;
    const qp_backend *backend;
    bool overlaps_input;
    qp_tensor *tensor; /* to be written */
} qp_output;

void qp_output_drop(qp_output *output);
#define QP_OUTPUT(name) QP_SCOPED(qp_output_drop) qp_output name = {.tensor = NULL}

/* The options of a step whose results are known to fit. */
#define QP_AS(type)                                                                                \
    (&(qp_result)QP_OPTIONS(qp_result, .bits = (type).bits, .is_signed = (type).is_signed,         \
                            .overflow = QP_WRAP))
#define QP_INTO(target) (&(qp_result)QP_OPTIONS(qp_result, .into = (target), .overflow = QP_WRAP))

qp_status qp_check_overflow(qp_overflow overflow, qp_error *error);
/* Checks the options. With `into`, `bits` and `is_signed` become its type. */
qp_status qp_read_how(const qp_result *given, qp_result *out, qp_error *error);
qp_status qp_check_into_shape(const qp_tensor *into, const qp_shape *shape, qp_error *error);

/* That of the tensor, which may be NULL, or else the one that the options name. */
qp_status qp_choose_backend(const qp_result *how, const qp_tensor *tensor, const qp_backend **out,
                            qp_error *error);

/* The input, which may be NULL, gives the device. */
qp_status qp_output_begin(qp_output *output, const qp_result *how, const qp_tensor *input,
                          qp_error *error);
/* Notes another input. */
qp_status qp_output_reads(qp_output *output, const qp_tensor *input, qp_error *error);
/* The type in which to do sums and products that need `exact`: the caller's own, if that wraps. */
qp_code_type qp_output_modulus(qp_output *output, qp_code_type exact);
qp_status qp_output_allocate(qp_output *output, const qp_shape *shape, qp_code_type type,
                             qp_dtype dtype, qp_error *error);
qp_status qp_output_finish(qp_output *output, qp_tensor **out, qp_error *error);

#endif
