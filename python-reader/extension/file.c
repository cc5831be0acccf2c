/* qplanes/file.h, and the part of qplanes/convert.h that takes arrays. */
#include "binding.h"

static const char file_capsule[] = "qplanes.file", writer_capsule[] = "qplanes.writer";

static void free_file(PyObject *capsule) {
    qp_file_free(PyCapsule_GetPointer(capsule, file_capsule));
}

static void free_writer(PyObject *capsule) {
    qp_writer_free(PyCapsule_GetPointer(capsule, writer_capsule));
}

static int as_file(PyObject *object, void *address) {
    return (*(qp_file **)address = PyCapsule_GetPointer(object, file_capsule)) != NULL;
}

static int as_writer(PyObject *object, void *address) {
    return (*(qp_writer **)address = PyCapsule_GetPointer(object, writer_capsule)) != NULL;
}

FUNCTION(open_file) {
    const char *path;
    qp_file *file;
    if (!PyArg_ParseTuple(arguments, "y", &path) || !SUCCEEDS(qp_file_open(path, &file, &error)))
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

FUNCTION(read_tensor) {
    qp_file *file;
    const char *name;
    const qp_entry *entry;
    qp_load_options options = QP_OPTIONS(qp_load_options);
    if (!PyArg_ParseTuple(arguments, "O&ss", as_file, &file, &name, &options.device))
        return NULL;
    RETURN_TENSOR(qp_file_find(file, QP_TENSORS, name, &entry, &error)
                      ? error.status
                      : qp_file_read_tensor(file, entry, &options, &result, &error));
}

FUNCTION(read_into) {
    qp_file *file;
    int section;
    const char *name;
    const qp_entry *entry;
    HELD_ARRAY out = {0};
    if (!PyArg_ParseTuple(arguments, "O&isO&", as_file, &file, &section, &name, as_output, &out))
        return NULL;
    qp_load_options options = QP_OPTIONS(qp_load_options, .device = out.array.device);
    size_t nbytes = element_count(&out.array) * qp_dtype_size(out.array.dtype);
    return none_if(SUCCEEDS(
        qp_file_find(file, section, name, &entry, &error)
            ? error.status
            : qp_file_read(file, entry, &options, (void *)out.array.data, nbytes, &error)));
}

FUNCTION(open_writer) {
    const char *path;
    int compression;
    if (!PyArg_ParseTuple(arguments, "yi", &path, &compression))
        return NULL;
    qp_writer_options options = QP_OPTIONS(qp_writer_options, .compression = compression);
    qp_writer *writer;
    if (!SUCCEEDS(qp_writer_open(path, &options, &writer, &error)))
        return NULL;
    PyObject *capsule = PyCapsule_New(writer, writer_capsule, free_writer);
    if (!capsule)
        qp_writer_free(writer);
    return capsule;
}

FUNCTION(add_tensor) {
    qp_writer *writer;
    const char *name;
    qp_tensor *tensor;
    return none_if(
        PyArg_ParseTuple(arguments, "O&sO&", as_writer, &writer, &name, as_tensor, &tensor) &&
        SUCCEEDS(qp_writer_add_tensor(writer, name, tensor, &error)));
}

FUNCTION(add_array) {
    qp_writer *writer;
    const char *name;
    HELD_ARRAY values = {0};
    return none_if(
        PyArg_ParseTuple(arguments, "O&sO&", as_writer, &writer, &name, as_array, &values) &&
        SUCCEEDS(qp_writer_add_array(writer, name, &values.array, &error)));
}

FUNCTION(add_tie) {
    qp_writer *writer;
    const char *name, *target;
    return none_if(PyArg_ParseTuple(arguments, "O&ss", as_writer, &writer, &name, &target) &&
                   SUCCEEDS(qp_writer_add_tie(writer, name, target, &error)));
}

FUNCTION(add_bytes) {
    qp_writer *writer;
    int section;
    const char *name;
    HELD_BUFFER bytes = {0};
    return none_if(
        PyArg_ParseTuple(arguments, "O&iss*", as_writer, &writer, &section, &name, &bytes) &&
        SUCCEEDS(qp_writer_add_bytes(writer, section, name, bytes.buf, bytes.len, &error)));
}

FUNCTION(commit) {
    qp_writer *writer;
    return none_if(PyArg_ParseTuple(arguments, "O&", as_writer, &writer) &&
                   SUCCEEDS(qp_writer_commit(writer, &error)));
}

typedef struct {
    Py_ssize_t count, rule_count;
    held_array *held;
    qp_named_array *arrays;
    qp_rule *rules;
} model_arguments;

static void release_model(model_arguments *model) {
    for (Py_ssize_t i = 0; model->held && i < model->count; i++)
        release_array(&model->held[i]);
    free(model->held);
    free(model->arrays);
    free(model->rules);
}

static bool parse_model(PyObject *arrays, PyObject *rules, model_arguments *model) {
    model->count = PyTuple_Size(arrays);
    model->rule_count = PyTuple_Size(rules);
    model->held = calloc(model->count + 1, sizeof *model->held);
    model->arrays = calloc(model->count + 1, sizeof *model->arrays);
    model->rules = calloc(model->rule_count + 1, sizeof *model->rules);
    if (!model->held || !model->arrays || !model->rules)
        return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < model->count; i++) {
        if (!PyArg_ParseTuple(PyTuple_GetItem(arrays, i), "sO&", &model->arrays[i].name, as_array,
                              &model->held[i]))
            return false;
        model->arrays[i].array = model->held[i].array;
    }
    for (Py_ssize_t i = 0; i < model->rule_count; i++)
        if (!PyArg_ParseTuple(PyTuple_GetItem(rules, i), "si", &model->rules[i].pattern,
                              &model->rules[i].bits))
            return false;
    return true;
}

/* Lets Ctrl-C stop a long save. */
static bool check_signals(UNUSED void *context, UNUSED const char *tensor, UNUSED double done) {
    PyGILState_STATE state = PyGILState_Ensure();
    bool quiet = PyErr_CheckSignals() == 0;
    PyGILState_Release(state);
    return quiet;
}

FUNCTION(add_model) {
    qp_writer *writer;
    PyObject *arrays, *rules;
    qp_quantize_options quantize;
    __attribute__((cleanup(release_model))) model_arguments model = {0};
    qp_source *source;
    if (!PyArg_ParseTuple(arguments, "O&O!O&O!", as_writer, &writer, &PyTuple_Type, &arrays,
                          as_quantize_options, &quantize, &PyTuple_Type, &rules) ||
        !parse_model(arrays, rules, &model) ||
        !SUCCEEDS(qp_source_from_arrays(model.arrays, model.count, &source, &error)))
        return NULL;
    qp_model_options options =
        QP_OPTIONS(qp_model_options, .quantize = &quantize, .rules = model.rules,
                   .rule_count = model.rule_count, .progress.report = check_signals);
    bool succeeded = SUCCEEDS(qp_quantize_model(source, &options, writer, &error));
    qp_source_free(source);
    return none_if(succeeded);
}

PyMethodDef file_methods[] = {METHOD(open_file), METHOD(list_entries), METHOD(read_tensor),
                              METHOD(read_into), METHOD(open_writer),  METHOD(add_tensor),
                              METHOD(add_array), METHOD(add_tie),      METHOD(add_bytes),
                              METHOD(commit),    METHOD(add_model),    {0}};
