#include "files.h"

static const char source_capsule[] = "qplanes.source";

/* A source of arrays holds their buffers, and the tuple that owns their names. */
typedef struct {
    qp_source *source;
    PyObject *arrays;
    Py_ssize_t count;
    held_array held[];
} held_source;

static void release_source(held_source *own) {
    qp_source_free(own->source);
    for (Py_ssize_t i = 0; i < own->count; i++)
        release_array(&own->held[i]);
    Py_XDECREF(own->arrays);
    free(own);
}

static void free_source(PyObject *capsule) {
    release_source(PyCapsule_GetPointer(capsule, source_capsule));
}

static PyObject *wrap_source_if(bool succeeded, held_source *own) {
    PyObject *capsule = succeeded ? PyCapsule_New(own, source_capsule, free_source) : NULL;
    if (!capsule)
        release_source(own);
    return capsule;
}

static int as_source(PyObject *object, void *source_address) {
    const held_source *own = PyCapsule_GetPointer(object, source_capsule);
    *(qp_source **)source_address = own ? own->source : NULL;
    return own != NULL;
}

FUNCTION(open_source) {
    const char *path;
    if (!PyArg_ParseTuple(arguments, "y", &path))
        return NULL;
    held_source *own = calloc(1, sizeof *own);
    return own ? wrap_source_if(SUCCEEDS(qp_source_open(path, &own->source, &error)), own)
               : PyErr_NoMemory();
}

/* It takes a tuple of (name, array). */
FUNCTION(source_of_arrays) {
    PyObject *arrays;
    if (!PyArg_ParseTuple(arguments, "O!", &PyTuple_Type, &arrays))
        return NULL;
    Py_ssize_t count = PyTuple_Size(arrays);
    held_source *own = calloc(1, sizeof *own + count * sizeof own->held[0]);
    if (!own)
        return PyErr_NoMemory();
    own->arrays = Py_NewRef(arrays);
    qp_named_array *named = calloc(count + 1, sizeof *named);
    bool parsed = named || PyErr_NoMemory();
    for (Py_ssize_t i = 0; named && parsed && i < count; own->count = ++i) {
        parsed = PyArg_ParseTuple(PyTuple_GetItem(arrays, i), "sO&", &named[i].name, as_array,
                                  &own->held[i]);
        named[i].array = own->held[i].array;
    }
    parsed = parsed && SUCCEEDS(qp_source_from_arrays(named, count, &own->source, &error));
    free(named);
    return wrap_source_if(parsed, own);
}

FUNCTION(source_sizes) {
    qp_source *source;
    if (!PyArg_ParseTuple(arguments, "O&", as_source, &source))
        return NULL;
    Py_ssize_t count = (Py_ssize_t)qp_source_tensor_count(source);
    PyObject *list = PyList_New(count);
    for (Py_ssize_t i = 0; list && i < count; i++) {
        PyObject *size = PyLong_FromLongLong(qp_source_tensor_nbytes(source, i));
        if (!size || PyList_SetItem(list, i, size) != 0)
            Py_CLEAR(list);
    }
    return list;
}

FUNCTION(source_reads) {
    qp_source *source;
    const char *path;
    return PyArg_ParseTuple(arguments, "O&y", as_source, &source, &path)
               ? PyBool_FromLong(qp_source_reads(source, path))
               : NULL;
}

/* (writer, source, options, rules, start, stop, tensors only) */
FUNCTION(add_model) {
    qp_writer *writer;
    qp_source *source;
    qp_quantize_options quantize;
    PyObject *given;
    long long start, stop;
    int tensors_only;
    if (!PyArg_ParseTuple(arguments, "O&O&O&O!LLp", as_writer, &writer, as_source, &source,
                          as_quantize_options, &quantize, &PyTuple_Type, &given, &start, &stop,
                          &tensors_only))
        return NULL;
    Py_ssize_t count = PyTuple_Size(given);
    qp_rule *rules = calloc(count + 1, sizeof *rules);
    if (!rules)
        return PyErr_NoMemory();
    bool parsed = true;
    for (Py_ssize_t i = 0; parsed && i < count; i++)
        parsed =
            PyArg_ParseTuple(PyTuple_GetItem(given, i), "sd", &rules[i].pattern, &rules[i].bits);
    qp_model_options options =
        QP_OPTIONS(qp_model_options, .quantize = &quantize, .rules = rules, .rule_count = count,
                   .part = &(qp_interval){start, stop}, .tensors_only = tensors_only);
    bool succeeded = parsed && SUCCEEDS(qp_quantize_model(source, &options, writer, &error));
    free(rules);
    return none_if(succeeded);
}

PyMethodDef model_methods[] = {METHOD(open_source),  METHOD(source_of_arrays), METHOD(source_sizes),
                               METHOD(source_reads), METHOD(add_model),        {0}};
