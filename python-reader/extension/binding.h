/* qplanes._core: the C API as plain functions over capsules. The package gives it its shape. */
#ifndef QP_EXTENSION_BINDING_H
#define QP_EXTENSION_BINDING_H

#include <Python.h>

#include <qplanes/qplanes.h>

#include <stdlib.h>
#include <string.h>

#define UNUSED __attribute__((unused))
#define FUNCTION(name) static PyObject *name(UNUSED PyObject *module, PyObject *arguments)
#define METHOD(name)                                                                               \
    { #name, name, METH_VARARGS, NULL }

extern PyMethodDef tensor_methods[], codec_methods[], compute_methods[], arrange_methods[],
    dlpack_methods[], file_methods[];

/* Runs a call without the GIL. It takes `&error`, and the result is whether it succeeded. */
#define SUCCEEDS(call)                                                                             \
    __extension__({                                                                                \
        qp_error error;                                                                            \
        PyThreadState *thread = PyEval_SaveThread();                                               \
        qp_status status = (call);                                                                 \
        PyEval_RestoreThread(thread);                                                              \
        status == QP_OK || raise_error(&error);                                                    \
    })

/* Sets the exception that NumPy would, and returns false. */
bool raise_error(const qp_error *error);
PyObject *none_if(bool succeeded);
/* For calls that fill or read host memory. Otherwise it raises TypeError. */
bool is_on_host(const qp_tensor *tensor);

/* Takes over the tensor, and frees it after a failure. */
PyObject *wrap_if(bool succeeded, qp_tensor *tensor);

/* The tensor that `call` leaves in `result`. */
#define RETURN_TENSOR(call)                                                                        \
    qp_tensor *result = NULL;                                                                      \
    bool succeeded = SUCCEEDS(call);                                                               \
    return wrap_if(succeeded, result)

PyObject *shape_tuple(int ndim, const int64_t *shape);

/* An (ndarray, dtype name, is big-endian) tuple. It holds the array's buffer until released. */
typedef struct {
    qp_array array;
    Py_buffer buffer;
} held_array;

typedef struct {
    qp_param param;
    held_array held;
} held_param;

typedef struct {
    int ndim;
    int64_t dims[QP_MAX_RANK];
} shape_argument;

void release_array(held_array *held);
void release_param(held_param *held);
#define HELD_ARRAY __attribute__((cleanup(release_array))) held_array
#define HELD_PARAM __attribute__((cleanup(release_param))) held_param
#define HELD_BUFFER __attribute__((cleanup(PyBuffer_Release))) Py_buffer

/* Converters for "O&". */
int as_tensor(PyObject *object, void *tensor_address);
int as_dtype(PyObject *object, void *dtype_address);
int as_shape(PyObject *object, void *shape_address);
int as_array(PyObject *object, void *held_array_address);
/* (bits, group size, symmetric) */
int as_quantize_options(PyObject *object, void *options_address);
/* None, a float, an array tuple or a tensor. */
int as_param(PyObject *object, void *held_param_address);
/* A contiguous ndarray of any dtype, into a Py_buffer. */
int as_output(PyObject *object, void *buffer_address);

#endif
