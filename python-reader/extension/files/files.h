/* qplanes/file.h and qplanes/convert.h, which a build without HDF5 lacks. */
#ifndef QP_EXTENSION_FILES_H
#define QP_EXTENSION_FILES_H

#include "../binding.h"

extern PyMethodDef write_methods[], model_methods[];

/* Converters for "O&". */
int as_file(PyObject *object, void *file_address);
int as_writer(PyObject *object, void *writer_address);

/* Runs Python's signal handlers, so that Ctrl-C stops a long save. It takes the GIL. */
bool is_uninterrupted(void *context);

/* Makes the call with the named tensor in `entry`. */
#define WITH_TENSOR(call)                                                                          \
    (qp_file_find(file, QP_TENSORS, name, &entry, &error) ? error.status : (call))

#endif
