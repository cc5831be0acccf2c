/* DLPack 1: arrays on a GPU both ways, and the types of host arrays that NumPy lacks. */
#include "binding.h"

#include <stdio.h>

typedef struct {
    void *data;
    int32_t device_type, device_id, ndim;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides; /* in elements */
    uint64_t byte_offset;
} dl_tensor;

typedef struct dl_plain {
    dl_tensor tensor;
    void *context;
    void (*deleter)(struct dl_plain *self);
} dl_plain;

typedef struct dl_versioned {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct dl_versioned *self);
    uint64_t flags;
    dl_tensor tensor;
} dl_versioned;

enum { DL_CUDA = 2, DL_READ_ONLY = 1, DL_COPIED = 2 };
enum { DL_SIGNED, DL_UNSIGNED, DL_FLOAT, DL_BFLOAT = 4, DL_BOOL = 6, DL_FIRST_FLOAT8 = 10 };

static const char plain_name[] = "dltensor", versioned_name[] = "dltensor_versioned";

static uint8_t code_of(qp_dtype dtype) {
    if (dtype >= QP_FLOAT8_E4M3FN)
        return DL_FIRST_FLOAT8 + (dtype - QP_FLOAT8_E4M3FN);
    return dtype == QP_BOOL                    ? DL_BOOL
           : dtype == QP_BFLOAT16              ? DL_BFLOAT
           : qp_dtype_is_float(dtype)          ? DL_FLOAT
           : qp_dtype_is_signed_integer(dtype) ? DL_SIGNED
                                               : DL_UNSIGNED;
}

static qp_dtype dtype_of(const dl_tensor *tensor) {
    for (qp_dtype dtype = QP_BOOL; dtype < QP_DTYPE_END; dtype++)
        if (tensor->code == code_of(dtype) && tensor->bits == 8 * qp_dtype_size(dtype) &&
            tensor->lanes == 1)
            return dtype;
    return QP_NO_DTYPE;
}

static dl_tensor *tensor_in(PyObject *capsule, bool *read_only) {
    *read_only = false;
    if (PyCapsule_IsValid(capsule, plain_name))
        return PyCapsule_GetPointer(capsule, plain_name);
    dl_versioned *versioned = PyCapsule_IsValid(capsule, versioned_name)
                                  ? PyCapsule_GetPointer(capsule, versioned_name)
                                  : NULL;
    if (!versioned || versioned->major != 1) {
        PyErr_SetString(PyExc_BufferError, "__dlpack__ gave no unused capsule of DLPack 0 or 1");
        return NULL;
    }
    *read_only = versioned->flags & DL_READ_ONLY;
    return &versioned->tensor;
}

/* Marks floats that NumPy does not import as unsigned words, and names their type. Else None. */
FUNCTION(disguise_floats) {
    PyObject *capsule;
    bool read_only;
    dl_tensor *tensor =
        PyArg_ParseTuple(arguments, "O", &capsule) ? tensor_in(capsule, &read_only) : NULL;
    qp_dtype dtype = tensor ? dtype_of(tensor) : QP_NO_DTYPE;
    if (!tensor || !qp_dtype_is_float(dtype) || tensor->code == DL_FLOAT)
        return none_if(tensor);
    tensor->code = DL_UNSIGNED;
    return PyUnicode_FromString(qp_dtype_name(dtype));
}

/* (shape, dtype name) */
FUNCTION(describe_dlpack) {
    PyObject *capsule;
    bool read_only;
    dl_tensor *tensor =
        PyArg_ParseTuple(arguments, "O", &capsule) ? tensor_in(capsule, &read_only) : NULL;
    if (!tensor)
        return NULL;
    if (!dtype_of(tensor))
        return PyErr_Format(PyExc_TypeError, "DLPack's type %d, of %d bits, is not supported",
                            tensor->code, tensor->bits);
    return Py_BuildValue("(Ns)", shape_tuple(tensor->ndim, tensor->shape),
                         qp_dtype_name(dtype_of(tensor)));
}

bool borrow_dlpack(PyObject *capsule, held_array *held) {
    const dl_tensor *tensor = tensor_in(capsule, &held->read_only);
    if (!tensor)
        return false;
    int64_t size = (int64_t)qp_dtype_size(held->array.dtype);
    if (tensor->bits != 8 * size || tensor->ndim > QP_MAX_RANK) {
        PyErr_Format(PyExc_ValueError, "the array has another element size, or over %d axes",
                     QP_MAX_RANK);
        return false;
    }
    for (int axis = 0; tensor->strides && axis < tensor->ndim; axis++)
        held->strides[axis] = tensor->strides[axis] * size;
    snprintf(held->device, sizeof held->device, "cuda:%d", tensor->device_id);
    held->array = (qp_array){tensor->data ? (char *)tensor->data + tensor->byte_offset : NULL,
                             held->array.dtype,
                             tensor->ndim,
                             tensor->shape,
                             tensor->strides ? held->strides : NULL,
                             false,
                             held->device};
    return true;
}

/* A capsule points to one of the first two, and the context of both is the whole. */
typedef struct {
    dl_plain plain;
    dl_versioned versioned;
    shared_memory *shared;
    shape_argument shape;
    int64_t strides[QP_MAX_RANK];
} exported;

static void delete_plain(dl_plain *self) {
    exported *whole = self->context;
    release_shared(whole->shared);
    free(whole);
}

static void delete_versioned(dl_versioned *self) {
    delete_plain(&((exported *)self->context)->plain);
}

/* A consumer renames the capsule, and calls the deleter itself. */
static void free_unused(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, plain_name))
        delete_plain(PyCapsule_GetPointer(capsule, plain_name));
    else if (PyCapsule_IsValid(capsule, versioned_name))
        delete_versioned(PyCapsule_GetPointer(capsule, versioned_name));
}

/* (memory, shape, dtype name, versioned, is a copy, for another stream) */
FUNCTION(export_dlpack) {
    shared_memory *shared;
    shape_argument shape;
    qp_dtype dtype;
    int versioned, is_copy, other_stream, gpu;
    if (!PyArg_ParseTuple(arguments, "O&O&O&ppp", as_shared, &shared, as_shape, &shape, as_dtype,
                          &dtype, &versioned, &is_copy, &other_stream) ||
        !SUCCEEDS(qp_gpu_number("cuda", &gpu, &error)))
        return NULL;
    if (shape.ndim > QP_MAX_RANK)
        return PyErr_Format(PyExc_ValueError, "the array has over %d axes", QP_MAX_RANK);
    exported *whole = calloc(1, sizeof *whole);
    if (!whole)
        return PyErr_NoMemory();
    shared->references++;
    shared->used_on_other_streams |= other_stream;
    whole->shared = shared;
    whole->shape = shape;
    for (int64_t axis = shape.ndim - 1, stride = 1; axis >= 0; stride *= shape.dims[axis--])
        whole->strides[axis] = stride;
    dl_tensor tensor = {qp_memory_bytes(shared->memory),
                        DL_CUDA,
                        gpu,
                        shape.ndim,
                        code_of(dtype),
                        8 * qp_dtype_size(dtype),
                        1,
                        whole->shape.dims,
                        whole->strides,
                        0};
    whole->plain = (dl_plain){tensor, whole, delete_plain};
    whole->versioned =
        (dl_versioned){1, 1, whole, delete_versioned, is_copy ? DL_COPIED : 0, tensor};
    PyObject *capsule = versioned ? PyCapsule_New(&whole->versioned, versioned_name, free_unused)
                                  : PyCapsule_New(&whole->plain, plain_name, free_unused);
    if (!capsule)
        delete_plain(&whole->plain);
    return capsule;
}

PyMethodDef dlpack_methods[] = {
    METHOD(disguise_floats), METHOD(describe_dlpack), METHOD(export_dlpack), {0}};
