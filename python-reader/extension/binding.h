/* qplanes._core: the C API as plain functions over capsules. The package gives it its shape. */
#ifndef QP_EXTENSION_BINDING_H
#define QP_EXTENSION_BINDING_H

#include <Python.h>

#include <qplanes/qplanes.h>

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define UNUSED __attribute__((unused))
#define FUNCTION(name) static PyObject *name(UNUSED PyObject *module, PyObject *arguments)
#define METHOD(name)                                                                               \
    { #name, name, METH_VARARGS, NULL }

extern PyMethodDef tensor_methods[], codec_methods[], compute_methods[], arrange_methods[],
    device_methods[], dlpack_methods[];
bool add_file_functions(PyObject *module);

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

/* Takes over the tensor, and frees it after a failure. */
PyObject *wrap_if(bool succeeded, qp_tensor *tensor);

/* The tensor that `call` leaves in `result`. */
#define RETURN_TENSOR(call)                                                                        \
    qp_tensor *result = NULL;                                                                      \
    bool succeeded = SUCCEEDS(call);                                                               \
    return wrap_if(succeeded, result)

PyObject *shape_tuple(int ndim, const int64_t *shape);

/* An (ndarray, dtype name, is big-endian) tuple, whose buffer it holds until released. For an array
 * on a GPU it is (DLPack capsule, dtype name, its owner's stream or None). */
typedef struct {
    qp_array array;
    Py_buffer buffer;
    int64_t strides[QP_MAX_RANK];
    char device[sizeof "cuda:-2147483648"];
    bool read_only;
    PyObject *owner_stream;
} held_array;

/* Fills in all but the type from a DLPack capsule, which keeps the memory. */
bool borrow_dlpack(PyObject *capsule, held_array *held);
/* Makes the owner of a borrowed array wait for our work on it. */
void return_to_owner(PyObject *owner_stream);

/* Memory that Python and DLPack's consumers share. */
typedef struct shared_memory {
    qp_memory *memory;
    atomic_long references;
    atomic_bool used_on_other_streams;
} shared_memory;

/* A capsule that takes the memory over. */
PyObject *share_memory(qp_memory *memory);
/* A capsule of uninitialised memory. */
PyObject *allocate_shared(const char *device, size_t nbytes, void **bytes);
void release_shared(shared_memory *shared);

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
/* (bits, group size, symmetric, bpw, compression) */
int as_quantize_options(PyObject *object, void *options_address);
/* None, a float, an array tuple or a tensor. */
int as_param(PyObject *object, void *held_param_address);
/* An array tuple that is writable, row-major, aligned and little-endian. */
int as_output(PyObject *object, void *held_array_address);
int as_shared(PyObject *object, void *shared_memory_address);
int as_stream(PyObject *object, void *stream_address);

int64_t element_count(const qp_array *array);

#endif
