/* qplanes/device.h */
#include "binding.h"

static const char memory_capsule[] = "qplanes.memory";

int as_stream(PyObject *object, void *stream_address) {
    *(void **)stream_address = PyLong_AsVoidPtr(object);
    return !PyErr_Occurred();
}

int as_shared(PyObject *object, void *address) {
    return (*(shared_memory **)address = PyCapsule_GetPointer(object, memory_capsule)) != NULL;
}

/* These waits fail only once the device has, which the next call reports. */
void return_to_owner(PyObject *owner_stream) {
    bool is_known = PyLong_Check(owner_stream);
    void *stream = is_known ? PyLong_AsVoidPtr(owner_stream) : NULL;
    PyThreadState *thread = PyEval_SaveThread();
    if (is_known)
        qp_order_streams(qp_get_stream(), stream, NULL);
    else
        qp_wait_for_gpu(NULL);
    PyEval_RestoreThread(thread);
}

/* It needs no GIL. A consumer's stream may be gone by now, so it waits for them all. */
void release_shared(shared_memory *shared) {
    if (--shared->references)
        return;
    if (shared->used_on_other_streams)
        qp_wait_for_gpu(NULL);
    qp_memory_free(shared->memory);
    free(shared);
}

static void free_shared(PyObject *capsule) {
    release_shared(PyCapsule_GetPointer(capsule, memory_capsule));
}

PyObject *share_memory(qp_memory *memory) {
    shared_memory *shared = malloc(sizeof *shared);
    if (!shared) {
        qp_memory_free(memory);
        return PyErr_NoMemory();
    }
    *shared = (shared_memory){memory, 1, false};
    PyObject *capsule = PyCapsule_New(shared, memory_capsule, free_shared);
    if (!capsule)
        release_shared(shared);
    return capsule;
}

PyObject *allocate_shared(const char *device, size_t nbytes, void **bytes) {
    qp_memory *memory;
    PyObject *capsule =
        SUCCEEDS(qp_memory_new(device, nbytes, &memory, &error)) ? share_memory(memory) : NULL;
    if (capsule)
        *bytes = qp_memory_bytes(memory);
    return capsule;
}

FUNCTION(allocate) {
    Py_ssize_t nbytes;
    void *bytes;
    return PyArg_ParseTuple(arguments, "n", &nbytes) ? allocate_shared("cuda", nbytes, &bytes)
                                                     : NULL;
}

FUNCTION(copy_array) {
    HELD_ARRAY from = {0}, to = {0};
    if (!PyArg_ParseTuple(arguments, "O&O&", as_array, &from, as_output, &to))
        return NULL;
    if (from.array.dtype != to.array.dtype ||
        element_count(&from.array) != element_count(&to.array))
        return PyErr_Format(PyExc_ValueError, "the arrays differ in type or size");
    return none_if(
        SUCCEEDS(qp_array_copy(&from.array, to.array.device, (void *)to.array.data, &error)));
}

FUNCTION(gpu_number) {
    const char *device;
    int number;
    if (!PyArg_ParseTuple(arguments, "s", &device) ||
        !SUCCEEDS(qp_gpu_number(device, &number, &error)))
        return NULL;
    return PyLong_FromLong(number);
}

static PyObject *get_stream(UNUSED PyObject *module, UNUSED PyObject *arguments) {
    return PyLong_FromVoidPtr(qp_get_stream());
}

FUNCTION(set_stream) {
    void *stream;
    if (!PyArg_ParseTuple(arguments, "O&", as_stream, &stream))
        return NULL;
    qp_set_stream(stream);
    return none_if(true);
}

FUNCTION(order_streams) {
    void *first, *then;
    return none_if(PyArg_ParseTuple(arguments, "O&O&", as_stream, &first, as_stream, &then) &&
                   SUCCEEDS(qp_order_streams(first, then, &error)));
}

PyMethodDef device_methods[] = {METHOD(allocate),
                                METHOD(copy_array),
                                METHOD(gpu_number),
                                METHOD(get_stream),
                                METHOD(set_stream),
                                METHOD(order_streams),
                                {0}};
