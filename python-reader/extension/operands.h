/* The arguments and results of operations: qplanes/result.h. */
#ifndef QP_EXTENSION_OPERANDS_H
#define QP_EXTENSION_OPERANDS_H

#include "binding.h"

/* `given` is what the library takes: NULL, or the options. */
typedef struct {
    const qp_result *given;
    qp_result options;
} how_argument;

/* The tensors of a tuple, and as many empty places for results. */
typedef struct {
    Py_ssize_t count;
    const qp_tensor **tensors;
    qp_tensor **results;
} tensor_list;

void release_list(tensor_list *list);
#define HELD_LIST __attribute__((cleanup(release_list))) tensor_list

/* Converters for "O&". */

/* A tensor, an int or a bool. */
int as_operand(PyObject *object, void *operand_address);
/* None or (bits, signed, overflow, a tensor or None, and optionally a device or None). */
int as_how(PyObject *object, void *how_argument_address);
/* An int, or None for every axis. */
int as_axis(PyObject *object, void *int_address);
int as_list(PyObject *object, void *tensor_list_address);

/* A tuple that takes over the tensors that are not NULL. It frees them after a failure. */
PyObject *wrap_all_if(bool succeeded, qp_tensor **tensors, Py_ssize_t count);

/* The tensors that `call` leaves in the array `results`. */
#define RETURN_TENSORS(most, call)                                                                 \
    qp_tensor *results[most] = {NULL};                                                             \
    bool succeeded = SUCCEEDS(call);                                                               \
    return wrap_all_if(succeeded, results, most)

typedef qp_status combiner(const qp_tensor *a, const qp_tensor *b, const qp_result *how,
                           qp_tensor **out, qp_error *error);
/* Makes the call with (how, a, b). */
PyObject *combine(PyObject *arguments, combiner *call);

#endif
