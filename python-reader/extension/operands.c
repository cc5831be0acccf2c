#include "operands.h"

static int as_wide_scalar(PyObject *object, qp_operand *operand) {
    PyObject *width = PyLong_FromLong(64), *high = width ? PyNumber_Rshift(object, width) : NULL;
    int overflow = 0;
    if (high)
        *operand = (qp_operand){.low = PyLong_AsUnsignedLongLongMask(object),
                                .high = PyLong_AsLongLongAndOverflow(high, &overflow)};
    /* The library refuses this, and names its limit. */
    if (overflow)
        operand->high = INT64_MAX;
    Py_XDECREF(width);
    Py_XDECREF(high);
    return !PyErr_Occurred();
}

int as_operand(PyObject *object, void *operand_address) {
    qp_operand *operand = operand_address;
    if (PyCapsule_CheckExact(object)) {
        *operand = qp_of(NULL);
        return as_tensor(object, &operand->tensor);
    }
    int overflow;
    long long value = PyLong_AsLongLongAndOverflow(object, &overflow);
    *operand = PyBool_Check(object) ? qp_bool(value) : qp_int(value);
    return overflow ? as_wide_scalar(object, operand) : value != -1 || !PyErr_Occurred();
}

int as_how(PyObject *object, void *how_argument_address) {
    how_argument *how = how_argument_address;
    how->given = NULL;
    if (object == Py_None)
        return 1;
    PyObject *into;
    int bits, is_signed, overflow;
    const char *device = NULL;
    if (!PyArg_ParseTuple(object, "ipiO|z", &bits, &is_signed, &overflow, &into, &device))
        return 0;
    how->options = (qp_result)QP_OPTIONS(qp_result, .bits = bits, .is_signed = is_signed,
                                         .overflow = overflow, .device = device);
    how->given = &how->options;
    return into == Py_None || as_tensor(into, &how->options.into);
}

int as_axis(PyObject *object, void *int_address) {
    *(int *)int_address = QP_ALL_AXES;
    return object == Py_None || PyArg_Parse(object, "i", int_address);
}

int as_list(PyObject *object, void *tensor_list_address) {
    tensor_list *list = tensor_list_address;
    if ((list->count = PyTuple_Size(object)) < 0)
        return 0;
    list->tensors = (const qp_tensor **)PyMem_Calloc(2 * list->count, sizeof(qp_tensor *));
    if (!list->tensors)
        return PyErr_NoMemory() != NULL;
    list->results = (qp_tensor **)list->tensors + list->count;
    for (Py_ssize_t i = 0; i < list->count; i++)
        if (!as_tensor(PyTuple_GetItem(object, i), (void *)&list->tensors[i]))
            return 0;
    return 1;
}

void release_list(tensor_list *list) {
    PyMem_Free((void *)list->tensors);
}

PyObject *wrap_all_if(bool succeeded, qp_tensor **tensors, Py_ssize_t count) {
    Py_ssize_t present = 0, placed = 0;
    for (Py_ssize_t i = 0; i < count; i++)
        present += tensors[i] != NULL;
    PyObject *tuple = succeeded ? PyTuple_New(present) : NULL;
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!tensors[i])
            continue;
        PyObject *handle = wrap_if(tuple != NULL, tensors[i]);
        if (!handle || PyTuple_SetItem(tuple, placed++, handle) != 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

PyObject *combine(PyObject *arguments, combiner *call) {
    how_argument how;
    qp_tensor *a, *b;
    if (!PyArg_ParseTuple(arguments, "O&O&O&", as_how, &how, as_tensor, &a, as_tensor, &b))
        return NULL;
    RETURN_TENSOR(call(a, b, how.given, &result, &error));
}
