#include <qplanes/linear.h>

#include "core/float_mode.h"
#include "ops/map.h"
#include "ops/ops.h"

/* All of an array in its plain form, valid as long as the feed. */
static qp_status read_whole(qp_array_feed *own, const qp_array *array, const qp_tensor *weights,
                            const void **out, qp_error *error) {
    QP_TRY(qp_array_feed_anywhere(own, array, error));
    QP_TRY(qp_check_same_backend(qp_backend_of(weights), own->feed.backend, error));
    return own->feed.shape.size ? own->feed.read(&own->feed, 0, own->feed.shape.size, out, error)
                                : QP_OK;
}

static qp_status check_operands(const qp_array *x, const qp_tensor *weights,
                                const qp_linear_options *options, qp_error *error) {
    if (!qp_dtype_is_wide_float(x->dtype) || x->dtype == QP_FLOAT64)
        return QP_FAIL(error, QP_ERROR_TYPE, "activations are float32, float16 or bfloat16, not %s",
                       qp_dtype_label(x->dtype));
    qp_shape shape;
    QP_TRY(qp_shape_init(&shape, x->ndim, x->shape, error));
    const int64_t *dims = weights->shape.dims;
    if (weights->shape.ndim != 2 || !x->ndim ||
        x->shape[x->ndim - 1] != dims[!options->inputs_first])
        return QP_FAIL(error, QP_ERROR_ARGUMENT,
                       "cannot multiply the shape %s by weights of %s, which should be %s",
                       qp_shape_format(&shape).text, qp_shape_format(&weights->shape).text,
                       options->inputs_first ? "[in, out]" : "[out, in]");
    const qp_array *bias = options->bias;
    if (bias && !qp_dtype_is_wide_float(bias->dtype))
        return QP_FAIL(error, QP_ERROR_TYPE, "the bias must be floats, not %s",
                       qp_dtype_label(bias->dtype));
    if (bias && (bias->ndim != 1 || bias->shape[0] != dims[options->inputs_first]))
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "the bias needs the shape [%" PRId64 "]",
                       dims[options->inputs_first]);
    return QP_OK;
}

/* No back end takes an empty job, so one input of zero stands in. */
static qp_status add_nothing(qp_linear_job job, qp_error *error) {
    const qp_backend *backend = qp_backend_of(job.weights);
    qp_shape column = qp_shape_of_matrix(job.outputs, 1);
    qp_shape bits = qp_shape_of_vector(8 * job.rows * (int64_t)qp_dtype_size(job.dtype));
    QP_TEMPORARY(weights);
    QP_TEMPORARY(zeros);
    qp_code_type one_bit = {1, false};
    QP_TRY(qp_tensor_allocate(backend, &column, one_bit, QP_FLOAT32, &weights, error));
    QP_TRY(qp_tensor_allocate(backend, &bits, one_bit, QP_BOOL, &zeros, error));
    QP_TRY(qp_fill(backend, weights->planes, column.size, 0, error));
    QP_TRY(qp_fill(backend, zeros->planes, bits.size, 0, error));
    job.weights = weights;
    job.x = zeros->planes.base;
    job.inputs = 1;
    job.inputs_first = false;
    return backend->linear(&job, error);
}

qp_status qp_linear(const qp_array *x, const qp_tensor *weights, const qp_linear_options *given,
                    void *out, qp_error *error) {
    qp_linear_options options;
    QP_TRY(qp_read_options(&options, sizeof options, given, error));
    QP_TRY(check_operands(x, weights, &options, error));
    qp_linear_job job = {.weights = weights,
                         .inputs_first = options.inputs_first,
                         .int8 = options.int8_activations,
                         .inputs = weights->shape.dims[!options.inputs_first],
                         .outputs = weights->shape.dims[options.inputs_first],
                         .dtype = x->dtype,
                         .out = out};
    QP_SCOPED(qp_array_feed_drop) qp_array_feed activations = {0}, bias = {0};
    QP_TRY(read_whole(&activations, x, weights, &job.x, error));
    if (options.bias) {
        job.bias_dtype = options.bias->dtype;
        QP_TRY(read_whole(&bias, options.bias, weights, &job.bias, error));
    }
    job.rows = qp_shape_product(&activations.feed.shape, 0, x->ndim - 1);
    if (!job.rows || !job.outputs)
        return QP_OK;
    QP_DEFAULT_FLOAT_MODE();
    return job.inputs ? qp_backend_of(weights)->linear(&job, error) : add_nothing(job, error);
}
