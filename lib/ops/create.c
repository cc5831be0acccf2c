/* Tensors from a rule: constants, ranges and random numbers. */
#include "core/float_mode.h"
#include "ops/layout.h"
#include "ops/map.h"

#include <math.h>

qp_status qp_full(int ndim, const int64_t *dims, qp_operand value, const qp_result *how,
                  qp_tensor **out, qp_error *error) {
    qp_shape shape;
    qp_mapping mapping = {QP_CAST, {value}, .shape = &shape};
    QP_TRY(qp_shape_init(&shape, ndim, dims, error));
    QP_TRY(qp_check_operand(value, error));
    QP_TRY(qp_read_how(how, &mapping.how, error));
    qp_layout layout;
    if (value.tensor)
        QP_TRY(qp_layout_broadcast(&value.tensor->shape, &shape, &layout, error));
    return qp_map(&mapping, out, error);
}

/* Each step adds a constant to what is written so far. */
static qp_status count_up(const qp_tensor *tensor, qp_wide start, qp_wide step, qp_error *error) {
    const qp_backend *backend = qp_backend_of(tensor);
    int64_t count = tensor->shape.size;
    QP_TRY(qp_fill(backend, tensor->planes, qp_min(count, 1), start, error));
    for (int64_t done = 1, more; done < count; done += more) {
        more = qp_min(qp_min(done, backend->slab), count - done);
        QP_TRY(qp_map_planes(backend, QP_ADD, qp_planes_input(tensor->planes),
                             qp_constant_input(done * step), more,
                             qp_planes_from(tensor->planes, done), error));
    }
    return QP_OK;
}

qp_status qp_positions(const qp_backend *backend, int64_t count, qp_tensor **out, qp_error *error) {
    qp_shape shape = qp_shape_of_vector(count);
    QP_TEMPORARY(positions);
    QP_TRY(qp_tensor_allocate(backend, &shape, qp_index_type(count), QP_INT64, &positions, error));
    QP_TRY(count_up(positions, 0, 1, error));
    *out = qp_tensor_take(&positions);
    return QP_OK;
}

qp_status qp_arange(qp_operand start, qp_operand stop, qp_operand step, const qp_result *how,
                    qp_tensor **out, qp_error *error) {
    qp_wide first, end, stride;
    QP_TRY(qp_read_scalar(start, "start", &first, error));
    QP_TRY(qp_read_scalar(stop, "stop", &end, error));
    QP_TRY(qp_read_scalar(step, "step", &stride, error));
    if (!stride)
        return QP_FAIL(error, QP_ERROR_ZERO_DIVISION, "the step cannot be zero");
    qp_wide count = (end - first + stride + (stride < 0 ? 1 : -1)) / stride;
    int64_t length = (int64_t)qp_wide_min(qp_wide_max(count, 0), INT64_MAX);
    qp_shape shape;
    QP_TRY(qp_shape_init(&shape, 1, &length, error));
    qp_wide last = first + (length - 1) * stride;
    qp_bounds bounds = {qp_wide_min(first, last), qp_wide_max(first, last)};
    QP_OUTPUT(output);
    QP_TRY(qp_output_begin(&output, how, NULL, error));
    qp_code_type type = length ? qp_bounds_type(bounds) : qp_index_type(0);
    QP_TRY(qp_output_allocate(&output, &shape, qp_output_modulus(&output, type), QP_INT64, error));
    QP_TRY(count_up(output.tensor, first, stride, error));
    return qp_output_finish(&output, out, error);
}

static qp_status draw(int ndim, const int64_t *dims, qp_random_job job, qp_bounds bounds,
                      const qp_result *how, qp_tensor **out, qp_error *error) {
    qp_shape shape;
    QP_TRY(qp_shape_init(&shape, ndim, dims, error));
    QP_OUTPUT(output);
    QP_TRY(qp_output_begin(&output, how, NULL, error));
    QP_TRY(qp_output_allocate(&output, &shape, qp_bounds_type(bounds),
                              job.distribution == QP_BERNOULLI ? QP_BOOL : QP_NO_DTYPE, error));
    job.count = shape.size;
    job.out = output.tensor->planes;
    if (job.count)
        QP_TRY(output.backend->random(&job, error));
    return qp_output_finish(&output, out, error);
}

qp_status qp_random_uniform(int ndim, const int64_t *shape, qp_operand low, qp_operand high,
                            uint64_t seed, const qp_result *how, qp_tensor **out, qp_error *error) {
    qp_bounds bounds;
    QP_TRY(qp_read_scalar(low, "low", &bounds.low, error));
    QP_TRY(qp_read_scalar(high, "high", &bounds.high, error));
    if (bounds.low >= bounds.high--)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "low must be less than high");
    qp_code_type type = qp_bounds_type(bounds);
    if (type.bits > QP_MAX_BITS)
        return qp_fail_misfit(type, (qp_code_type){QP_MAX_BITS, type.is_signed}, error);
    qp_random_job job = {QP_UNIFORM, seed, (uint64_t)bounds.low,
                         .span = (uint64_t)(bounds.high - bounds.low)};
    return draw(ndim, shape, job, bounds, how, out, error);
}

qp_status qp_random_bernoulli(int ndim, const int64_t *shape, double probability, uint64_t seed,
                              const qp_result *how, qp_tensor **out, qp_error *error) {
    if (!(probability >= 0 && probability <= 1))
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "a probability is from 0 to 1, not %g",
                       probability);
    qp_random_job job = {QP_BERNOULLI, seed, .mean = probability};
    return draw(ndim, shape, job, (qp_bounds){0, 1}, how, out, error);
}

qp_status qp_random_normal(int ndim, const int64_t *shape, double mean, double deviation,
                           uint64_t seed, const qp_result *how, qp_tensor **out, qp_error *error) {
    QP_DEFAULT_FLOAT_MODE();
    double reach = QP_NORMAL_REACH * deviation;
    if (!(deviation >= 0 && fabs(mean) + reach < 0x1p51))
        return QP_FAIL(error, QP_ERROR_ARGUMENT,
                       "the deviation cannot be negative, and |mean| + %d * deviation must be "
                       "below 2^51",
                       QP_NORMAL_REACH);
    qp_random_job job = {QP_NORMAL, seed, .mean = mean, .deviation = deviation};
    qp_bounds bounds = {(int64_t)rint(mean - reach), (int64_t)rint(mean + reach)};
    return draw(ndim, shape, job, bounds, how, out, error);
}
