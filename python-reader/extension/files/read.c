#include "files.h"

static const char file_capsule[] = "qplanes.file";

static void free_file(PyObject *capsule) {
    qp_file_free(PyCapsule_GetPointer(capsule, file_capsule));
}

int as_file(PyObject *object, void *file_address) {
    return (*(qp_file **)file_address = PyCapsule_GetPointer(object, file_capsule)) != NULL;
}

FUNCTION(open_file) {
    const char *path;
    int salvages;
    qp_file *file;
    if (!PyArg_ParseTuple(arguments, "yp", &path, &salvages) ||
        !SUCCEEDS((salvages ? qp_file_salvage : qp_file_open)(path, &file, &error)))
        return NULL;
    PyObject *capsule = PyCapsule_New(file, file_capsule, free_file);
    if (!capsule)
        qp_file_free(file);
    return capsule;
}

FUNCTION(list_entries) {
    qp_file *file;
    int section;
    if (!PyArg_ParseTuple(arguments, "O&i", as_file, &file, &section))
        return NULL;
    Py_ssize_t count = (Py_ssize_t)qp_file_count(file, section);
    PyObject *list = PyList_New(count);
    for (Py_ssize_t i = 0; list && i < count; i++) {
        const qp_entry *entry = qp_file_entry(file, section, i);
        PyObject *item = Py_BuildValue(
            "(sisNz)", entry->name, entry->bits, qp_dtype_name(entry->dtype),
            shape_tuple(entry->ndim, entry->shape), entry->tied_to ? entry->tied_to->name : NULL);
        if (!item || PyList_SetItem(list, i, item) != 0)
            Py_CLEAR(list);
    }
    return list;
}

FUNCTION(details) {
    qp_file *file;
    const char *name;
    const qp_entry *entry;
    qp_details found = {.size = sizeof found};
    if (!PyArg_ParseTuple(arguments, "O&s", as_file, &file, &name) ||
        !SUCCEEDS(WITH_TENSOR(qp_file_details(file, entry, &found, &error))))
        return NULL;
    return Py_BuildValue("(sLLK)", qp_dtype_name(found.value_dtype), (long long)found.group_size,
                         (long long)found.shard_bytes, (unsigned long long)found.digest);
}

typedef struct {
    qp_load_options options;
    qp_interval part[QP_MAX_RANK];
} load_argument;

/* (device, max_bits, starts, stops, map) */
static int as_load(PyObject *object, void *load_argument_address) {
    load_argument *load = load_argument_address;
    load->options = (qp_load_options)QP_OPTIONS(qp_load_options, .part = load->part);
    shape_argument starts, stops = {0};
    int maps;
    if (!PyArg_ParseTuple(object, "siO&O&p", &load->options.device, &load->options.max_bits,
                          as_shape, &starts, as_shape, &stops, &maps))
        return 0;
    load->options.map = maps;
    load->options.part_axes = starts.ndim;
    for (int axis = 0; axis < starts.ndim && axis < QP_MAX_RANK; axis++)
        load->part[axis] = (qp_interval){starts.dims[axis], stops.dims[axis]};
    return 1;
}

FUNCTION(read_tensor) {
    qp_file *file;
    const char *name;
    const qp_entry *entry;
    load_argument load;
    if (!PyArg_ParseTuple(arguments, "O&sO&", as_file, &file, &name, as_load, &load))
        return NULL;
    RETURN_TENSOR(WITH_TENSOR(qp_file_read_tensor(file, entry, &load.options, &result, &error)));
}

/* (memory, its address) */
FUNCTION(read_array) {
    qp_file *file;
    const char *name;
    const qp_entry *entry;
    load_argument load;
    qp_memory *memory = NULL;
    if (!PyArg_ParseTuple(arguments, "O&sO&", as_file, &file, &name, as_load, &load) ||
        !SUCCEEDS(WITH_TENSOR(qp_file_read_array(file, entry, &load.options, &memory, &error))))
        return NULL;
    void *bytes = qp_memory_bytes(memory);
    return Py_BuildValue("(NN)", share_memory(memory), PyLong_FromVoidPtr(bytes));
}

FUNCTION(read_into) {
    qp_file *file;
    int section;
    const char *name;
    const qp_entry *entry;
    load_argument load;
    HELD_ARRAY out = {0};
    if (!PyArg_ParseTuple(arguments, "O&isO&O&", as_file, &file, &section, &name, as_load, &load,
                          as_output, &out))
        return NULL;
    load.options.device = out.array.device;
    size_t nbytes = element_count(&out.array) * qp_dtype_size(out.array.dtype);
    return none_if(SUCCEEDS(
        qp_file_find(file, section, name, &entry, &error)
            ? error.status
            : qp_file_read(file, entry, &load.options, (void *)out.array.data, nbytes, &error)));
}

static PyMethodDef read_methods[] = {METHOD(open_file),
                                     METHOD(list_entries),
                                     METHOD(details),
                                     METHOD(read_tensor),
                                     METHOD(read_array),
                                     METHOD(read_into),
                                     {0}};

bool add_file_functions(PyObject *module) {
    return PyModule_AddFunctions(module, read_methods) == 0 &&
           PyModule_AddFunctions(module, write_methods) == 0 &&
           PyModule_AddFunctions(module, model_methods) == 0;
}
