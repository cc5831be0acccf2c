/* NumPy imports DLPack tensors, but not those of bfloat16 or the 8-bit floats. */
#include "binding.h"

/* How DLPack's DLTensor begins, and what comes before it in a versioned capsule. */
typedef struct {
    void *data;
    int32_t device_type, device_id, ndim;
    uint8_t code, bits;
    uint16_t lanes;
} dl_tensor;

typedef struct {
    uint32_t major, minor;
    void *context, *deleter;
    uint64_t flags;
    dl_tensor tensor;
} dl_versioned;

enum { DL_UNSIGNED = 1 };

static const qp_dtype unknown_to_numpy[UINT8_MAX + 1] = {
    [4] = QP_BFLOAT16,     [10] = QP_FLOAT8_E4M3FN,   [11] = QP_FLOAT8_E4M3FNUZ,
    [12] = QP_FLOAT8_E5M2, [13] = QP_FLOAT8_E5M2FNUZ, [14] = QP_FLOAT8_E8M0FNU};

static dl_tensor *tensor_in(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, "dltensor"))
        return PyCapsule_GetPointer(capsule, "dltensor");
    if (!PyCapsule_IsValid(capsule, "dltensor_versioned"))
        return NULL;
    dl_versioned *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    return versioned->major == 1 ? &versioned->tensor : NULL;
}

/* Marks such a capsule as unsigned words, and gives the name of its real type. Else None. */
FUNCTION(disguise_floats) {
    PyObject *capsule;
    if (!PyArg_ParseTuple(arguments, "O", &capsule))
        return NULL;
    dl_tensor *tensor = tensor_in(capsule);
    qp_dtype dtype = tensor ? unknown_to_numpy[tensor->code] : QP_NO_DTYPE;
    if (!dtype || tensor->bits != 8 * qp_dtype_size(dtype))
        return none_if(true);
    tensor->code = DL_UNSIGNED;
    return PyUnicode_FromString(qp_dtype_name(dtype));
}

PyMethodDef dlpack_methods[] = {METHOD(disguise_floats), {0}};
