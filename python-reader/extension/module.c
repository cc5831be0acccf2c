/* The module, its errors, and the conversion of arguments. */
#include "binding.h"

static const char tensor_capsule[] = "qplanes.tensor";

static PyObject *error_class;

static PyObject *class_for(qp_status status) {
    switch (status) {
    case QP_ERROR_ARGUMENT: return PyExc_ValueError;
    case QP_ERROR_TYPE: return PyExc_TypeError;
    case QP_ERROR_INDEX: return PyExc_IndexError;
    case QP_ERROR_OVERFLOW: return PyExc_OverflowError;
    case QP_ERROR_NOT_FOUND: return PyExc_KeyError;
    case QP_ERROR_MEMORY: return PyExc_MemoryError;
    case QP_ERROR_ZERO_DIVISION: return PyExc_ZeroDivisionError;
    case QP_ERROR_SYSTEM: return PyExc_OSError;
    default: return error_class;
    }
}

bool raise_error(const qp_error *error) {
    /* A signal handler's exception is what cancelled the call. */
    if (PyErr_Occurred())
        return false;
    PyObject *value = PyUnicode_DecodeUTF8(error->message, (Py_ssize_t)strlen(error->message),
                                           "backslashreplace");
    if (value && error->system_error)
        value = Py_BuildValue("(iN)", error->system_error, value);
    if (value)
        PyErr_SetObject(class_for(error->status), value);
    Py_XDECREF(value);
    return false;
}

PyObject *none_if(bool succeeded) {
    return succeeded ? Py_NewRef(Py_None) : NULL;
}

static void free_tensor(PyObject *capsule) {
    qp_tensor_free(PyCapsule_GetPointer(capsule, tensor_capsule));
}

PyObject *wrap_if(bool succeeded, qp_tensor *tensor) {
    PyObject *capsule = succeeded ? PyCapsule_New(tensor, tensor_capsule, free_tensor) : NULL;
    if (!capsule)
        qp_tensor_free(tensor);
    return capsule;
}

PyObject *shape_tuple(int ndim, const int64_t *shape) {
    PyObject *tuple = PyTuple_New(ndim);
    for (int axis = 0; tuple && axis < ndim; axis++) {
        PyObject *size = PyLong_FromLongLong(shape[axis]);
        if (!size || PyTuple_SetItem(tuple, axis, size) != 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

int as_tensor(PyObject *object, void *tensor_address) {
    return (*(qp_tensor **)tensor_address = PyCapsule_GetPointer(object, tensor_capsule)) != NULL;
}

int as_dtype(PyObject *object, void *dtype_address) {
    const char *name = PyUnicode_AsUTF8AndSize(object, NULL);
    qp_dtype dtype = *(qp_dtype *)dtype_address = name ? qp_dtype_from_name(name) : QP_NO_DTYPE;
    if (name && !dtype)
        PyErr_Format(PyExc_TypeError, "the type %s is not supported", name);
    return dtype != QP_NO_DTYPE;
}

int as_shape(PyObject *object, void *shape_address) {
    shape_argument *shape = shape_address;
    Py_ssize_t ndim = PyTuple_Size(object);
    /* The library refuses too high a rank before it looks at the sizes. */
    shape->ndim = (int)ndim;
    for (int axis = 0; axis < ndim && axis < QP_MAX_RANK && !PyErr_Occurred(); axis++)
        shape->dims[axis] = PyLong_AsLongLong(PyTuple_GetItem(object, axis));
    return !PyErr_Occurred();
}

int as_array(PyObject *object, void *held_array_address) {
    held_array *held = held_array_address;
    PyObject *values, *detail;
    if (!PyArg_ParseTuple(object, "OO&O", &values, as_dtype, &held->array.dtype, &detail))
        return 0;
    if (PyCapsule_CheckExact(values)) {
        held->owner_stream = detail;
        return borrow_dlpack(values, held);
    }
    /* Asking for no format lets NumPy export bfloat16 and the 8-bit floats. */
    if (PyObject_GetBuffer(values, &held->buffer, PyBUF_STRIDES) != 0)
        return 0;
    held->read_only = held->buffer.readonly;
    held->array.data = held->buffer.buf;
    held->array.ndim = held->buffer.ndim;
    held->array.shape = held->buffer.shape;
    held->array.strides = held->buffer.strides;
    held->array.big_endian = detail == Py_True;
    return 1;
}

int as_param(PyObject *object, void *held_param_address) {
    held_param *held = held_param_address;
    if (object == Py_None)
        return 1;
    if (PyFloat_Check(object)) {
        held->param = (qp_param){.kind = QP_PARAM_SCALAR, .scalar = PyFloat_AsDouble(object)};
        return 1;
    }
    if (!PyTuple_Check(object)) {
        held->param.kind = QP_PARAM_TENSOR;
        return as_tensor(object, &held->param.tensor);
    }
    int converted = as_array(object, &held->held);
    held->param = (qp_param){.kind = QP_PARAM_ARRAY, .array = held->held.array};
    return converted;
}

int64_t element_count(const qp_array *array) {
    int64_t count = 1;
    for (int axis = 0; axis < array->ndim; axis++)
        count *= array->shape[axis];
    return count;
}

static bool is_row_major(const qp_array *array) {
    int64_t stride = (int64_t)qp_dtype_size(array->dtype);
    for (int axis = array->ndim - 1; array->strides && axis >= 0; stride *= array->shape[axis--])
        if (array->shape[axis] > 1 && array->strides[axis] != stride)
            return !element_count(array);
    return true;
}

int as_output(PyObject *object, void *held_array_address) {
    if (!as_array(object, held_array_address))
        return 0;
    const held_array *held = held_array_address;
    const qp_array *array = &held->array;
    const char *fault =
        held->read_only        ? "writable"
        : !is_row_major(array) ? "C-contiguous"
        : array->big_endian ||
                (element_count(array) && (uintptr_t)array->data % qp_dtype_size(array->dtype))
            ? "aligned, and in this machine's byte order"
            : NULL;
    if (fault)
        PyErr_Format(PyExc_ValueError, "the result must be %s", fault);
    return !fault;
}

void release_array(held_array *held) {
    PyBuffer_Release(&held->buffer);
    if (held->owner_stream)
        return_to_owner(held->owner_stream);
}

void release_param(held_param *held) {
    release_array(&held->held);
}

static PyObject *runtime(UNUSED PyObject *module, UNUSED PyObject *arguments) {
    return Py_BuildValue("(si)", qp_instruction_set(), qp_thread_count());
}

FUNCTION(supports) {
    const char *name;
    return PyArg_ParseTuple(arguments, "s", &name) ? PyBool_FromLong(qp_dtype_from_name(name))
                                                   : NULL;
}

PyMODINIT_FUNC PyInit__core(void) {
    static PyMethodDef methods[] = {METHOD(runtime), METHOD(supports), {0}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "qplanes._core", .m_size = -1,
                                     .m_methods = methods};
    PyObject *module = PyModule_Create(&definition);
    if (!module)
        return NULL;
    error_class = PyErr_NewExceptionWithDoc(
        "qplanes.Error", "A damaged, foreign or unsupported file, or a failed device.", NULL, NULL);
    if (PyModule_AddObjectRef(module, "Error", error_class) != 0 ||
        PyModule_AddStringConstant(module, "version", qp_version()) != 0 ||
        PyModule_AddFunctions(module, tensor_methods) != 0 ||
        PyModule_AddFunctions(module, codec_methods) != 0 ||
        PyModule_AddFunctions(module, compute_methods) != 0 ||
        PyModule_AddFunctions(module, arrange_methods) != 0 ||
        PyModule_AddFunctions(module, device_methods) != 0 ||
        PyModule_AddFunctions(module, dlpack_methods) != 0 || !add_file_functions(module))
        Py_CLEAR(module);
    return module;
}
