#include "files.h"

static const char writer_capsule[] = "qplanes.writer";

static void free_writer(PyObject *capsule) {
    qp_writer_free(PyCapsule_GetPointer(capsule, writer_capsule));
}

int as_writer(PyObject *object, void *writer_address) {
    return (*(qp_writer **)writer_address = PyCapsule_GetPointer(object, writer_capsule)) != NULL;
}

bool is_uninterrupted(UNUSED void *context) {
    PyGILState_STATE state = PyGILState_Ensure();
    bool quiet = !PyErr_Occurred() && PyErr_CheckSignals() == 0;
    PyGILState_Release(state);
    return quiet;
}

FUNCTION(parse_size) {
    const char *text;
    int64_t size;
    if (!PyArg_ParseTuple(arguments, "s", &text) || !SUCCEEDS(qp_parse_size(text, &size, &error)))
        return NULL;
    return PyLong_FromLongLong(size);
}

FUNCTION(open_writer) {
    const char *path;
    int compression, updates;
    long long shard_size;
    if (!PyArg_ParseTuple(arguments, "yiLp", &path, &compression, &shard_size, &updates))
        return NULL;
    qp_writer_options options =
        QP_OPTIONS(qp_writer_options, .compression = compression, .max_shard_size = shard_size,
                   .keep_going = is_uninterrupted);
    qp_writer *writer;
    if (!SUCCEEDS((updates ? qp_writer_update : qp_writer_open)(path, &options, &writer, &error)))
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
    PyObject *read;
    qp_dtype dtype;
} python_source;

/* `read(first, count)` gives an array of one or more of those elements. Returns how many, or 0. */
static int64_t read_some(const python_source *source, int64_t first, int64_t count, void *out) {
    PyObject *piece = PyObject_CallFunction(source->read, "LL", (long long)first, (long long)count);
    int64_t got = 0;
    if (piece) {
        HELD_ARRAY held = {0};
        got = as_array(piece, &held) ? element_count(&held.array) : 0;
        bool suits = got > 0 && got <= count && held.array.dtype == source->dtype;
        if (!suits && !PyErr_Occurred())
            PyErr_SetString(PyExc_ValueError, "a slice of the source has the wrong type or size");
        got = suits && SUCCEEDS(qp_array_copy(&held.array, NULL, out, &error)) ? got : 0;
    }
    Py_XDECREF(piece);
    return got;
}

/* Python's own exception is the one that the caller sees. */
static qp_status read_source(void *context, int64_t first, int64_t count, void *out,
                             UNUSED qp_error *error) {
    const python_source *source = context;
    PyGILState_STATE state = PyGILState_Ensure();
    int64_t done = 0;
    for (int64_t got = 1; got && done < count; done += got)
        got = read_some(source, first + done, count - done,
                        (char *)out + done * qp_dtype_size(source->dtype));
    PyGILState_Release(state);
    return done == count ? QP_OK : QP_ERROR_CANCELLED;
}

/* (writer, name, read, dtype name, shape, options to quantize or None, packs, bits, sign) */
FUNCTION(add_source) {
    qp_writer *writer;
    const char *name;
    python_source own;
    shape_argument shape;
    PyObject *quantizes;
    qp_quantize_options quantize;
    qp_conversion how = QP_OPTIONS(qp_conversion);
    int packs;
    if (!PyArg_ParseTuple(arguments, "O&sOO&O&Opii", as_writer, &writer, &name, &own.read, as_dtype,
                          &own.dtype, as_shape, &shape, &quantizes, &packs, &how.bits, &how.sign) ||
        (quantizes != Py_None && !as_quantize_options(quantizes, &quantize)))
        return NULL;
    how.quantize = quantizes == Py_None ? NULL : &quantize;
    how.packs = packs;
    qp_array_source source = {own.dtype, shape.ndim, shape.dims, read_source, &own};
    return none_if(SUCCEEDS(qp_writer_add_source(writer, name, &source, &how, &error)));
}

FUNCTION(add_copy) {
    qp_writer *writer;
    qp_file *file;
    const char *name;
    const qp_entry *entry;
    return none_if(
        PyArg_ParseTuple(arguments, "O&O&s", as_writer, &writer, as_file, &file, &name) &&
        SUCCEEDS(WITH_TENSOR(qp_writer_add_copy(writer, file, entry, 0, &error))));
}

FUNCTION(add_shard) {
    qp_writer *writer;
    const char *path;
    return none_if(PyArg_ParseTuple(arguments, "O&y", as_writer, &writer, &path) &&
                   SUCCEEDS(qp_writer_add_shard(writer, path, &error)));
}

FUNCTION(remove_entry) {
    qp_writer *writer;
    int section;
    const char *name;
    return none_if(PyArg_ParseTuple(arguments, "O&is", as_writer, &writer, &section, &name) &&
                   SUCCEEDS(qp_writer_remove(writer, section, name, &error)));
}

PyMethodDef write_methods[] = {METHOD(parse_size),   METHOD(open_writer), METHOD(add_tensor),
                               METHOD(add_array),    METHOD(add_tie),     METHOD(add_bytes),
                               METHOD(add_source),   METHOD(add_copy),    METHOD(add_shard),
                               METHOD(remove_entry), METHOD(commit),      {0}};
