/* Between integers and tensors. */
#include "ops/map.h"
#include "ops/ops.h"

/* Packs into `planes`, if there are any, and finds the narrowest type that holds the values. */
static qp_status pack_slabs(qp_feed *feed, qp_planes planes, qp_code_type *needed,
                            qp_error *error) {
    if (!qp_dtype_is_integer(feed->dtype))
        return QP_FAIL(error, QP_ERROR_TYPE, "codes are bools or integers, not %s",
                       qp_dtype_label(feed->dtype));
    qp_span total = {0};
    for (int64_t first = 0, count; first < feed->shape.size; first += count) {
        count = qp_min(qp_feed_slab(feed), feed->shape.size - first);
        const void *values;
        QP_TRY(feed->read(feed, first, count, &values, error));
        qp_span span;
        QP_TRY(feed->backend->pack(values, feed->dtype, count, qp_planes_from(planes, first), &span,
                                   error));
        total.magnitudes |= span.magnitudes;
        total.negative |= span.negative;
    }
    int precision = total.magnitudes ? 64 - __builtin_clzll(total.magnitudes) : 0;
    *needed = (qp_code_type){precision + total.negative, total.negative};
    return QP_OK;
}

static qp_status check_fit(qp_code_type needed, qp_code_type type, qp_error *error) {
    return qp_code_type_fits(needed, type) ? QP_OK : qp_fail_misfit(needed, type, error);
}

qp_status qp_check_sign(qp_sign sign, qp_error *error) {
    return (unsigned)sign > QP_SIGNED ? QP_FAIL(error, QP_ERROR_ARGUMENT, "%d is no qp_sign", sign)
                                      : QP_OK;
}

qp_status qp_pack_feed(qp_feed *feed, int bits, qp_sign sign, qp_tensor **out, qp_error *error) {
    QP_TRY(qp_check_sign(sign, error));
    qp_code_type needed = qp_dtype_range(feed->dtype), type = {bits, sign == QP_SIGNED};
    if (!bits && feed->dtype != QP_BOOL)
        QP_TRY(pack_slabs(feed, (qp_planes){0}, &needed, error));
    if (!bits) {
        int sign_plane = type.is_signed && !needed.is_signed;
        type.bits = (int)qp_min(qp_max(needed.bits + sign_plane, 1), QP_MAX_BITS);
    }
    QP_TRY(qp_check_code_type(type, error));
    QP_TEMPORARY(tensor);
    QP_TRY(qp_tensor_allocate_in(feed->spill, feed->backend, &feed->shape, type, feed->dtype,
                                 &tensor, error));
    /* Two's complement has the same low bits with or without a sign, so decide that last. */
    QP_TRY(pack_slabs(feed, tensor->planes, &needed, error));
    if (sign == QP_SIGN_AUTO)
        tensor->planes.type.is_signed = needed.is_signed;
    QP_TRY(check_fit(needed, tensor->planes.type, error));
    *out = qp_tensor_take(&tensor);
    return QP_OK;
}

qp_status qp_pack(const qp_array *values, int bits, qp_sign sign, qp_tensor **out,
                  qp_error *error) {
    QP_SCOPED(qp_array_feed_drop) qp_array_feed array;
    QP_TRY(qp_array_feed_anywhere(&array, values, error));
    return qp_pack_feed(&array.feed, bits, sign, out, error);
}

qp_status qp_pack_into(const qp_array *values, qp_tensor *tensor, qp_error *error) {
    QP_SCOPED(qp_array_feed_drop) qp_array_feed array;
    QP_TRY(qp_array_feed_anywhere(&array, values, error));
    if (!qp_shape_equal(&array.feed.shape, &tensor->shape))
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "the values have the shape %s, and the tensor %s",
                       qp_shape_format(&array.feed.shape).text,
                       qp_shape_format(&tensor->shape).text);
    QP_TRY(qp_check_device(tensor, array.feed.backend, error));
    QP_TRY(qp_check_writable(tensor, error));
    qp_tensor_mark_written(tensor);
    qp_code_type needed;
    QP_TRY(pack_slabs(&array.feed, tensor->planes, &needed, error));
    return check_fit(needed, tensor->planes.type, error);
}

qp_status qp_check_run(const qp_tensor *tensor, int64_t first, int64_t count, qp_error *error) {
    if (first < 0 || count < 0 || count > tensor->shape.size - first)
        return QP_FAIL(error, QP_ERROR_INDEX,
                       "%" PRId64 " elements from index %" PRId64
                       " are out of range for a tensor of %" PRId64,
                       count, first, tensor->shape.size);
    return QP_OK;
}

qp_status qp_unpack(const qp_tensor *tensor, int64_t first, int64_t count, qp_dtype dtype,
                    void *out, qp_error *error) {
    if (!qp_dtype_is_integer(dtype))
        return QP_FAIL(error, QP_ERROR_TYPE, "codes unpack to bools or integers, not %s",
                       qp_dtype_label(dtype));
    QP_TRY(qp_check_run(tensor, first, count, error));
    QP_TRY(qp_check_codes_fit(tensor, first, count, qp_dtype_range(dtype), error));
    return qp_backend_of(tensor)->unpack(qp_planes_from(tensor->planes, first), count, dtype, out,
                                         error);
}
