/* qplanes/compute.h. A call that takes `how` takes it first. */
#include "operands.h"

FUNCTION(full) {
    how_argument how;
    shape_argument shape;
    qp_operand value;
    if (!PyArg_ParseTuple(arguments, "O&O&O&", as_how, &how, as_shape, &shape, as_operand, &value))
        return NULL;
    RETURN_TENSOR(qp_full(shape.ndim, shape.dims, value, how.given, &result, &error));
}

FUNCTION(arange) {
    how_argument how;
    qp_operand start, stop, step;
    if (!PyArg_ParseTuple(arguments, "O&O&O&O&", as_how, &how, as_operand, &start, as_operand,
                          &stop, as_operand, &step))
        return NULL;
    RETURN_TENSOR(qp_arange(start, stop, step, how.given, &result, &error));
}

FUNCTION(random_uniform) {
    how_argument how;
    shape_argument shape;
    unsigned long long seed;
    qp_operand low, high;
    if (!PyArg_ParseTuple(arguments, "O&O&KO&O&", as_how, &how, as_shape, &shape, &seed, as_operand,
                          &low, as_operand, &high))
        return NULL;
    RETURN_TENSOR(
        qp_random_uniform(shape.ndim, shape.dims, low, high, seed, how.given, &result, &error));
}

FUNCTION(random_bernoulli) {
    how_argument how;
    shape_argument shape;
    unsigned long long seed;
    double probability;
    if (!PyArg_ParseTuple(arguments, "O&O&Kd", as_how, &how, as_shape, &shape, &seed, &probability))
        return NULL;
    RETURN_TENSOR(
        qp_random_bernoulli(shape.ndim, shape.dims, probability, seed, how.given, &result, &error));
}

FUNCTION(random_normal) {
    how_argument how;
    shape_argument shape;
    unsigned long long seed;
    double mean, deviation;
    if (!PyArg_ParseTuple(arguments, "O&O&Kdd", as_how, &how, as_shape, &shape, &seed, &mean,
                          &deviation))
        return NULL;
    RETURN_TENSOR(qp_random_normal(shape.ndim, shape.dims, mean, deviation, seed, how.given,
                                   &result, &error));
}

/* (how, operation, one to three operands). Operators on small tensors have no time for a tuple. */
static PyObject *apply(UNUSED PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    if (count < 3 || count > 5)
        return PyErr_Format(PyExc_TypeError, "an operation has one to three operands");
    how_argument how;
    qp_operand operands[3];
    qp_operation operation = PyLong_AsLong(arguments[1]);
    bool converted = !PyErr_Occurred() && as_how(arguments[0], &how);
    for (Py_ssize_t i = 2; converted && i < count; i++)
        converted = as_operand(arguments[i], &operands[i - 2]);
    if (!converted)
        return NULL;
    RETURN_TENSOR(count == 3 ? qp_unary(operation, operands[0], how.given, &result, &error)
                  : count == 4
                      ? qp_binary(operation, operands[0], operands[1], how.given, &result, &error)
                      : qp_ternary(operation, operands[0], operands[1], operands[2], how.given,
                                   &result, &error));
}

FUNCTION(fit) {
    qp_tensor *tensor;
    if (!PyArg_ParseTuple(arguments, "O&", as_tensor, &tensor))
        return NULL;
    RETURN_TENSOR(qp_fit(tensor, &result, &error));
}

typedef qp_status folder(qp_reduction reduction, const qp_tensor *tensor, int axis,
                         const qp_result *how, qp_tensor **out, qp_error *error);

static PyObject *fold(PyObject *arguments, folder *call) {
    how_argument how;
    qp_tensor *tensor;
    int reduction, axis;
    if (!PyArg_ParseTuple(arguments, "O&iO&O&", as_how, &how, &reduction, as_tensor, &tensor,
                          as_axis, &axis))
        return NULL;
    RETURN_TENSOR(call(reduction, tensor, axis, how.given, &result, &error));
}

FUNCTION(reduce) {
    return fold(arguments, qp_reduce);
}

FUNCTION(scan) {
    return fold(arguments, qp_scan);
}

FUNCTION(reduce_with_indices) {
    qp_tensor *tensor;
    int reduction, axis;
    if (!PyArg_ParseTuple(arguments, "iO&O&", &reduction, as_tensor, &tensor, as_axis, &axis))
        return NULL;
    RETURN_TENSORS(2,
                   qp_reduce_with_indices(reduction, tensor, axis, results, results + 1, &error));
}

FUNCTION(histogram) {
    how_argument how;
    qp_tensor *tensor;
    qp_operand low;
    long long bins;
    if (!PyArg_ParseTuple(arguments, "O&O&O&L", as_how, &how, as_tensor, &tensor, as_operand, &low,
                          &bins))
        return NULL;
    RETURN_TENSOR(qp_histogram(tensor, low, bins, how.given, &result, &error));
}

static PyObject *code_number(qp_operand code) {
    return code.high ? PyLong_FromLongLong((long long)code.low)
                     : PyLong_FromUnsignedLongLong(code.low);
}

FUNCTION(extremes) {
    qp_tensor *tensor;
    qp_operand least, greatest;
    if (!PyArg_ParseTuple(arguments, "O&", as_tensor, &tensor) ||
        !SUCCEEDS(qp_extremes(tensor, &least, &greatest, &error)))
        return NULL;
    return Py_BuildValue("(NN)", code_number(least), code_number(greatest));
}

FUNCTION(matmul) {
    return combine(arguments, qp_matmul);
}

FUNCTION(hamming) {
    return combine(arguments, qp_hamming);
}

FUNCTION(hamming_nearest) {
    qp_tensor *a, *b;
    long long k;
    if (!PyArg_ParseTuple(arguments, "O&O&L", as_tensor, &a, as_tensor, &b, &k))
        return NULL;
    RETURN_TENSORS(2, qp_hamming_nearest(a, b, k, results, results + 1, &error));
}

PyMethodDef compute_methods[] = {METHOD(full),
                                 METHOD(arange),
                                 METHOD(random_uniform),
                                 METHOD(random_bernoulli),
                                 METHOD(random_normal),
                                 {"apply", (PyCFunction)(void (*)(void))apply, METH_FASTCALL, NULL},
                                 METHOD(fit),
                                 METHOD(reduce),
                                 METHOD(scan),
                                 METHOD(reduce_with_indices),
                                 METHOD(histogram),
                                 METHOD(extremes),
                                 METHOD(matmul),
                                 METHOD(hamming),
                                 METHOD(hamming_nearest),
                                 {0}};
