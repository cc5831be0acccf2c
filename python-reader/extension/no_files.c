/* Takes the place of files/ in a build without HDF5. */
#include "binding.h"

static PyObject *refuse(UNUSED PyObject *module, UNUSED PyObject *arguments) {
    return PyErr_Format(PyExc_NotImplementedError,
                        "qplanes was built without HDF5, so it has no files");
}

bool add_file_functions(PyObject *module) {
    static PyMethodDef methods[] = {{"open_file", refuse, METH_VARARGS, NULL},
                                    {"open_writer", refuse, METH_VARARGS, NULL},
                                    {0}};
    return PyModule_AddFunctions(module, methods) == 0;
}
