/* qplanes/codec.h and qplanes/linear.h */
#include "binding.h"

FUNCTION(pack) {
    HELD_ARRAY values = {0};
    int bits, sign;
    if (!PyArg_ParseTuple(arguments, "O&ii", as_array, &values, &bits, &sign))
        return NULL;
    RETURN_TENSOR(qp_pack(&values.array, bits, sign, &result, &error));
}

FUNCTION(pack_into) {
    HELD_ARRAY values = {0};
    qp_tensor *tensor;
    return none_if(PyArg_ParseTuple(arguments, "O&O&", as_array, &values, as_tensor, &tensor) &&
                   SUCCEEDS(qp_pack_into(&values.array, tensor, &error)));
}

typedef qp_status decoder(const qp_tensor *tensor, int64_t first, int64_t count, qp_dtype dtype,
                          void *out, qp_error *error);

static bool is_beside(const qp_tensor *tensor, const qp_array *array) {
    if (!array->device != (strcmp(qp_tensor_device(tensor), "cpu") == 0)) {
        PyErr_Format(PyExc_TypeError,
                     "the tensor is on %s, and the array on %s; move one with .to()",
                     qp_tensor_device(tensor), array->device ? array->device : "cpu");
        return false;
    }
    /* The library cannot tell that an address is on another GPU. */
    int gpu;
    return !array->device || SUCCEEDS(qp_gpu_number(array->device, &gpu, &error));
}

static PyObject *decode(PyObject *arguments, decoder *call) {
    qp_tensor *tensor;
    long long first;
    HELD_ARRAY out = {0};
    const qp_array *array = &out.array;
    return none_if(
        PyArg_ParseTuple(arguments, "O&LO&", as_tensor, &tensor, &first, as_output, &out) &&
        is_beside(tensor, array) &&
        SUCCEEDS(
            call(tensor, first, element_count(array), array->dtype, (void *)array->data, &error)));
}

/* (x, weights, bias or None, inputs first, int8, out, and optionally the address of a qp_pool and
 * its threads), where `out` suits the others. */
FUNCTION(linear) {
    HELD_ARRAY x = {0}, out = {0};
    HELD_PARAM bias = {0};
    qp_tensor *weights;
    int inputs_first, int8, threads = 0;
    unsigned long long pool = 0;
    if (!PyArg_ParseTuple(arguments, "O&O&O&ppO&|Ki", as_array, &x, as_tensor, &weights, as_param,
                          &bias, &inputs_first, &int8, as_output, &out, &pool, &threads))
        return NULL;
    qp_linear_options options =
        QP_OPTIONS(qp_linear_options, .bias = bias.param.kind ? &bias.param.array : NULL,
                   .inputs_first = inputs_first, .int8_activations = int8);
    qp_use_pool((qp_pool *)pool, threads); // NOLINT(performance-no-int-to-ptr): from ctypes
    bool succeeded =
        is_beside(weights, &out.array) &&
        SUCCEEDS(qp_linear(&x.array, weights, &options, (void *)out.array.data, &error));
    qp_use_pool(NULL, 0);
    return none_if(succeeded);
}

FUNCTION(unpack) {
    return decode(arguments, qp_unpack);
}

FUNCTION(dequantize) {
    return decode(arguments, qp_dequantize);
}

int as_quantize_options(PyObject *object, void *options_address) {
    int bits, symmetric, compression;
    long long group_size;
    double bpw;
    if (!PyArg_ParseTuple(object, "iLpdi", &bits, &group_size, &symmetric, &bpw, &compression))
        return 0;
    *(qp_quantize_options *)options_address = (qp_quantize_options)QP_OPTIONS(
        qp_quantize_options, .bits = bits, .group_size = group_size, .symmetric = symmetric,
        .bpw = bpw, .compression = compression);
    return 1;
}

FUNCTION(quantize) {
    HELD_ARRAY values = {0};
    qp_quantize_options options;
    if (!PyArg_ParseTuple(arguments, "O&O&", as_array, &values, as_quantize_options, &options))
        return NULL;
    RETURN_TENSOR(qp_quantize(&values.array, &options, &result, &error));
}

/* (source dtype, dropped planes, folds, (method, error, worst row's error)) */
static int as_history(PyObject *object, void *options_address) {
    qp_codes_options *options = options_address;
    qp_quality *quality = &options->quality;
    const char *method;
    int folds;
    if (!PyArg_ParseTuple(object, "O&ip(sdd)", as_dtype, &options->source_dtype, &options->dropped,
                          &folds, &method, &quality->error, &quality->worst_row_error))
        return 0;
    options->folds = folds;
    /* The library refuses a name that has no end. */
    memcpy(quality->method, method, strnlen(method, sizeof quality->method));
    return 1;
}

FUNCTION(from_codes) {
    HELD_PARAM codes = {0}, scale = {0}, bias = {0}, zero_point = {0}, offset = {0}, levels = {0};
    qp_codes_options options = QP_OPTIONS(qp_codes_options);
    int has_axis, axis;
    if (!PyArg_ParseTuple(arguments, "O&iiO&O&O&O&O&piL|O&", as_param, &codes, &options.bits,
                          &options.sign, as_param, &scale, as_param, &bias, as_param, &zero_point,
                          as_param, &offset, as_param, &levels, &has_axis, &axis,
                          &options.group_size, as_history, &options))
        return NULL;
    options.scale = scale.param;
    options.bias = bias.param;
    options.zero_point = zero_point.param;
    options.offset = offset.param;
    options.levels = levels.param.kind ? &levels.param.array : NULL;
    options.group_axis = has_axis ? &axis : NULL;
    RETURN_TENSOR(codes.param.tensor
                      ? qp_from_packed_codes(codes.param.tensor, &options, &result, &error)
                      : qp_from_codes(&codes.param.array, &options, &result, &error));
}

PyMethodDef codec_methods[] = {
    METHOD(pack),     METHOD(pack_into), METHOD(unpack),     METHOD(dequantize),
    METHOD(quantize), METHOD(linear),    METHOD(from_codes), {0}};
