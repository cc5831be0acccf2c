#include "ops/floats.h"

#include "ops/map.h"

#include <qplanes/codec.h>

enum { SAMPLES = 1001 };

static int fraction_bits(qp_dtype dtype) {
    return dtype == QP_FLOAT16    ? 10
           : dtype == QP_BFLOAT16 ? 7
           : dtype == QP_FLOAT32  ? FLT_MANT_DIG - 1
                                  : DBL_MANT_DIG - 1;
}

/* The bit patterns of `count` values, `step` apart from `first` on. */
static qp_status pack_patterns(qp_feed *feed, int64_t first, int64_t count, int64_t step,
                               qp_tensor **out, qp_error *error) {
    int64_t size = (int64_t)qp_dtype_size(feed->dtype), stride = step * size;
    qp_code_type type = {8 * (int)size, false};
    qp_array patterns = {NULL,
                         qp_dtype_holding(type, QP_NO_DTYPE),
                         1,
                         &count,
                         &stride,
                         false,
                         feed->backend->device};
    QP_TRY(feed->read(feed, first, (count - 1) * step + 1, &patterns.data, error));
    return qp_pack(&patterns, type.bits, QP_UNSIGNED, out, error);
}

static qp_status refuse_first(const qp_feed *feed, int64_t first, const qp_tensor *exponents,
                              qp_planes fractions, qp_error *error) {
    QP_TEMPORARY(place);
    qp_bounds index, fraction;
    QP_TRY(qp_reduce(QP_ARGMAX, exponents, QP_ALL_AXES, NULL, &place, error));
    QP_TRY(qp_measure(place, &index, error));
    QP_TRY(
        feed->backend->measure(qp_planes_from(fractions, (int64_t)index.low), 1, &fraction, error));
    return QP_FAIL(error, QP_ERROR_ARGUMENT, "the value at index %s is %s",
                   qp_shape_format_index(&feed->shape, first + (int64_t)index.low).text,
                   fraction.low ? "NaN" : "infinite");
}

qp_status qp_check_finite(qp_feed *feed, qp_error *error) {
    int fraction = fraction_bits(feed->dtype);
    for (int64_t first = 0, count; first < feed->shape.size; first += count) {
        count = qp_min(qp_min(qp_feed_slab(feed), feed->backend->slab), feed->shape.size - first);
        QP_TEMPORARY(patterns);
        QP_TRY(pack_patterns(feed, first, count, 1, &patterns, error));
        qp_tensor exponents = qp_borrow_run(patterns, 0, count);
        exponents.planes =
            qp_planes_select(patterns->planes, fraction, qp_tensor_bits(patterns) - 1 - fraction);
        qp_bounds found;
        QP_TRY(qp_measure(&exponents, &found, error));
        if (found.high == qp_type_bounds(exponents.planes.type).high)
            return refuse_first(feed, first, &exponents,
                                qp_planes_select(patterns->planes, 0, fraction), error);
    }
    return QP_OK;
}

qp_status qp_typical_value(qp_feed *feed, int64_t count, double *out, qp_error *error) {
    /* An odd step, so that the samples do not all fall on one column. */
    int64_t samples = qp_min(count, SAMPLES), step = (count / samples - 1) | 1;
    QP_TEMPORARY(patterns);
    QP_TEMPORARY(sorted);
    QP_TRY(pack_patterns(feed, 0, samples, step, &patterns, error));
    QP_TRY(qp_sort(patterns, 0, false, NULL, &sorted, NULL, error));
    qp_bounds middle;
    QP_TRY(feed->backend->measure(qp_planes_from(sorted->planes, samples / 2), 1, &middle, error));
    *out = qp_float_value(feed->dtype, &middle.low);
    return QP_OK;
}

/* They become the scales of codes that are all 1, or all -1. */
qp_status qp_convert_floats(qp_floats *floats, int64_t count, bool negates, qp_dtype dtype,
                            qp_error *error) {
    const qp_backend *backend = floats->storage->backend;
    qp_shape shape = qp_shape_of_vector(count);
    QP_TEMPORARY(units);
    QP_TRY(qp_tensor_allocate(backend, &shape, (qp_code_type){1, negates}, dtype, &units, error));
    QP_TRY(qp_fill(backend, units->planes, count, negates ? -1 : 1, error));
    units->groups = qp_grouping_of(&shape, 0, 1);
    units->params[QP_SCALE].array = *floats;
    *floats = (qp_floats){0};
    QP_TRY(qp_floats_allocate(floats, backend, dtype, count, error));
    return qp_dequantize(units, 0, count, dtype, floats->data, error);
}
