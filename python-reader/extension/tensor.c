/* qplanes/tensor.h. A call that would change a handle changes a new one and returns it, since
 * another thread may be reading the old one without the GIL. */
#include "binding.h"

static qp_status share(const qp_tensor *tensor, qp_tensor **out, qp_error *error) {
    return qp_tensor_top_planes(tensor, qp_tensor_bits(tensor), out, error);
}

/* A new handle on `tensor`, after `call` has changed it. */
#define RETURN_CHANGED(call) RETURN_TENSOR(share(tensor, &result, &error) ? error.status : (call))

FUNCTION(empty) {
    shape_argument shape;
    int precision, is_signed;
    const char *device;
    if (!PyArg_ParseTuple(arguments, "O&ips", as_shape, &shape, &precision, &is_signed, &device))
        return NULL;
    qp_result how = QP_OPTIONS(qp_result, .bits = precision + is_signed, .is_signed = is_signed,
                               .device = device);
    RETURN_TENSOR(
        strcmp(device, "cpu") == 0 || how.bits < 1
            ? qp_tensor_empty(shape.ndim, shape.dims, precision, is_signed, &result, &error)
            : qp_full(shape.ndim, shape.dims, qp_int(0), &how, &result, &error));
}

FUNCTION(to_device) {
    qp_tensor *tensor;
    const char *device;
    if (!PyArg_ParseTuple(arguments, "O&s", as_tensor, &tensor, &device))
        return NULL;
    RETURN_TENSOR(qp_tensor_to(tensor, device, &result, &error));
}

FUNCTION(describe) {
    qp_tensor *tensor;
    if (!PyArg_ParseTuple(arguments, "O&", as_tensor, &tensor))
        return NULL;
    return Py_BuildValue(
        "(NLiNiNLLiLsssNNs)", shape_tuple(qp_tensor_ndim(tensor), qp_tensor_shape(tensor)),
        (long long)qp_tensor_size(tensor), qp_tensor_bits(tensor),
        PyBool_FromLong(qp_tensor_is_signed(tensor)), qp_tensor_dropped(tensor),
        PyBool_FromLong(qp_tensor_folds(tensor)), (long long)qp_tensor_nbytes(tensor),
        (long long)qp_tensor_planes_nbytes(tensor), qp_tensor_group_axis(tensor),
        (long long)qp_tensor_group_size(tensor), qp_dtype_name(qp_tensor_source_dtype(tensor)),
        qp_dtype_name(qp_tensor_code_dtype(tensor)), qp_dtype_name(qp_tensor_value_dtype(tensor)),
        PyBool_FromLong(qp_tensor_is_scaled(tensor)),
        PyBool_FromLong(qp_tensor_is_writable(tensor)), qp_tensor_device(tensor));
}

FUNCTION(quality) {
    qp_tensor *tensor;
    if (!PyArg_ParseTuple(arguments, "O&", as_tensor, &tensor))
        return NULL;
    qp_quality recorded = qp_tensor_quality(tensor);
    return Py_BuildValue("(sdd)", recorded.method, recorded.error, recorded.worst_row_error);
}

/* (bytes or memory on the GPU, dtype name, shape) */
static PyObject *copy_out(const qp_array *array) {
    Py_ssize_t nbytes = element_count(array) * (Py_ssize_t)qp_dtype_size(array->dtype);
    void *bytes = NULL;
    PyObject *copy = strcmp(array->device, "cpu") == 0
                         ? PyBytes_FromStringAndSize(array->data, nbytes)
                         : allocate_shared(array->device, nbytes, &bytes);
    if (bytes && !SUCCEEDS(qp_array_copy(array, array->device, bytes, &error)))
        Py_CLEAR(copy);
    return Py_BuildValue("(NsN)", copy, qp_dtype_name(array->dtype),
                         shape_tuple(array->ndim, array->shape));
}

FUNCTION(get_param) {
    qp_tensor *tensor;
    unsigned role;
    if (!PyArg_ParseTuple(arguments, "O&I", as_tensor, &tensor, &role))
        return NULL;
    qp_param param = qp_tensor_param(tensor, role % QP_ROLE_END);
    if (param.kind == QP_PARAM_SCALAR)
        return PyFloat_FromDouble(param.scalar);
    if (param.kind == QP_PARAM_ARRAY)
        return copy_out(&param.array);
    RETURN_TENSOR(qp_tensor_copy(param.tensor, &result, &error));
}

FUNCTION(levels) {
    qp_tensor *tensor;
    if (!PyArg_ParseTuple(arguments, "O&", as_tensor, &tensor))
        return NULL;
    qp_array table = qp_tensor_levels(tensor);
    return table.data ? copy_out(&table) : none_if(true);
}

FUNCTION(with_param) {
    qp_tensor *tensor;
    int role;
    HELD_PARAM value = {0};
    if (!PyArg_ParseTuple(arguments, "O&iO&", as_tensor, &tensor, &role, as_param, &value))
        return NULL;
    RETURN_CHANGED(qp_tensor_set_param(result, role, &value.param, &error));
}

FUNCTION(resized) {
    qp_tensor *tensor;
    shape_argument shape;
    if (!PyArg_ParseTuple(arguments, "O&O&", as_tensor, &tensor, as_shape, &shape))
        return NULL;
    RETURN_CHANGED(qp_tensor_resize(result, shape.ndim, shape.dims, &error));
}

FUNCTION(with_type) {
    qp_tensor *tensor;
    int precision, is_signed;
    if (!PyArg_ParseTuple(arguments, "O&ip", as_tensor, &tensor, &precision, &is_signed))
        return NULL;
    RETURN_CHANGED(qp_tensor_set_type(result, precision, is_signed, &error));
}

FUNCTION(get_bit) {
    qp_tensor *tensor;
    int plane;
    long long index;
    bool value;
    if (!PyArg_ParseTuple(arguments, "O&iL", as_tensor, &tensor, &plane, &index) ||
        !SUCCEEDS(qp_tensor_get_bit(tensor, plane, index, &value, &error)))
        return NULL;
    return PyBool_FromLong(value);
}

FUNCTION(set_bit) {
    qp_tensor *tensor;
    int plane, value;
    long long index;
    return none_if(
        PyArg_ParseTuple(arguments, "O&iLp", as_tensor, &tensor, &plane, &index, &value) &&
        SUCCEEDS(qp_tensor_set_bit(tensor, plane, index, value, &error)));
}

FUNCTION(sizes_around) {
    qp_tensor *tensor;
    int axis;
    int64_t before, from;
    if (!PyArg_ParseTuple(arguments, "O&i", as_tensor, &tensor, &axis) ||
        !SUCCEEDS(qp_tensor_size_to_axis(tensor, axis, &before, &error)) ||
        !SUCCEEDS(qp_tensor_size_from_axis(tensor, axis, &from, &error)))
        return NULL;
    return shape_tuple(2, (int64_t[]){before, from});
}

FUNCTION(copy) {
    qp_tensor *tensor;
    if (!PyArg_ParseTuple(arguments, "O&", as_tensor, &tensor))
        return NULL;
    RETURN_TENSOR(qp_tensor_copy(tensor, &result, &error));
}

FUNCTION(reshape) {
    qp_tensor *tensor;
    shape_argument shape;
    if (!PyArg_ParseTuple(arguments, "O&O&", as_tensor, &tensor, as_shape, &shape))
        return NULL;
    RETURN_TENSOR(qp_tensor_reshape(tensor, shape.ndim, shape.dims, &result, &error));
}

FUNCTION(codes) {
    qp_tensor *tensor;
    if (!PyArg_ParseTuple(arguments, "O&", as_tensor, &tensor))
        return NULL;
    RETURN_TENSOR(qp_tensor_codes(tensor, &result, &error));
}

FUNCTION(top_planes) {
    qp_tensor *tensor;
    int count;
    if (!PyArg_ParseTuple(arguments, "O&i", as_tensor, &tensor, &count))
        return NULL;
    RETURN_TENSOR(qp_tensor_top_planes(tensor, count, &result, &error));
}

FUNCTION(from_caffe2) {
    HELD_BUFFER buffer = {0};
    shape_argument shape;
    int precision, is_signed, negatives;
    if (!PyArg_ParseTuple(arguments, "y*O&ipi", &buffer, as_shape, &shape, &precision, &is_signed,
                          &negatives))
        return NULL;
    RETURN_TENSOR(qp_from_caffe2(buffer.buf, buffer.len, shape.ndim, shape.dims, precision,
                                 is_signed, negatives, &result, &error));
}

FUNCTION(to_caffe2) {
    qp_tensor *tensor;
    int negatives;
    if (!PyArg_ParseTuple(arguments, "O&i", as_tensor, &tensor, &negatives))
        return NULL;
    int64_t nbytes = qp_tensor_planes_nbytes(tensor);
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, nbytes);
    char *buffer = bytes ? PyBytes_AsString(bytes) : NULL;
    if (bytes && !SUCCEEDS(qp_to_caffe2(tensor, negatives, buffer, nbytes, &error)))
        Py_CLEAR(bytes);
    return bytes;
}

PyMethodDef tensor_methods[] = {METHOD(empty),
                                METHOD(to_device),
                                METHOD(describe),
                                METHOD(quality),
                                METHOD(get_param),
                                METHOD(levels),
                                METHOD(with_param),
                                METHOD(resized),
                                METHOD(with_type),
                                METHOD(get_bit),
                                METHOD(set_bit),
                                METHOD(sizes_around),
                                METHOD(copy),
                                METHOD(reshape),

                                METHOD(codes),
                                METHOD(top_planes),
                                METHOD(from_caffe2),
                                METHOD(to_caffe2),
                                {0}};
