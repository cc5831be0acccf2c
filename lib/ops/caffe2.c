/* Caffe2's QTensor buffer, in host memory. */
#include "ops/layout.h"
#include "ops/map.h"

static qp_status view_buffer(const qp_tensor *tensor, const void *buffer, size_t nbytes,
                             qp_negatives negatives, qp_planes *out, qp_error *error) {
    if ((unsigned)negatives > QP_SIGN_MAGNITUDE)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "%d is no qp_negatives", negatives);
    if (nbytes != (size_t)qp_tensor_planes_nbytes(tensor))
        return QP_FAIL(error, QP_ERROR_ARGUMENT,
                       "the buffer has %zu bytes, and %d planes of the shape %s take %" PRId64,
                       nbytes, qp_tensor_bits(tensor), qp_shape_format(&tensor->shape).text,
                       qp_tensor_planes_nbytes(tensor));
    *out =
        (qp_planes){(uint8_t *)buffer, qp_tensor_aligned_size(tensor) / 8, 0, tensor->planes.type};
    return QP_OK;
}

static qp_status refuse_negatives(const qp_tensor *tensor, qp_error *error) {
    qp_code_type without_sign = {qp_tensor_precision(tensor), false};
    qp_status status = qp_check_codes_fit(tensor, 0, tensor->shape.size, without_sign, error);
    if (status != QP_ERROR_OVERFLOW)
        return status;
    return QP_FAIL(error, QP_ERROR_ARGUMENT,
                   "a sign bit is set, and Caffe2 does not say how negative codes are written; "
                   "choose two's complement or sign and magnitude");
}

/* Converts between the two forms, either way, by inverting the bits above a negative code's lowest
 * one. A sign with no other bit is minus zero, or a code with no magnitude: it clears that sign,
 * and returns whether there was one. */
static bool negate_where_signed(qp_planes planes, int64_t count) {
    uint8_t *signs = planes.base + (planes.type.bits - 1) * planes.stride, alone = 0;
    for (int64_t byte = 0; byte * 8 < count; byte++) {
        uint8_t seen = 0, in_tensor = 0xff00 >> qp_min(count - byte * 8, 8);
        for (uint8_t *at = planes.base + byte; at < signs; at += planes.stride) {
            uint8_t bits = *at;
            *at ^= seen & signs[byte];
            seen |= bits;
        }
        alone |= signs[byte] & ~seen & in_tensor;
        signs[byte] &= seen;
    }
    return alone;
}

qp_status qp_from_caffe2(const void *buffer, size_t nbytes, int ndim, const int64_t *shape,
                         int precision, bool is_signed, qp_negatives negatives, qp_tensor **out,
                         qp_error *error) {
    /* Check the buffer's length first, so that a wrong shape allocates nothing. */
    qp_tensor wanted = {0};
    qp_planes planes;
    QP_TRY(qp_shape_init(&wanted.shape, ndim, shape, error));
    QP_TRY(qp_code_type_of(precision, is_signed, &wanted.planes.type, error));
    QP_TRY(view_buffer(&wanted, buffer, nbytes, negatives, &planes, error));
    QP_SCOPED(qp_tensor_drop) qp_tensor *tensor = NULL;
    QP_TRY(qp_tensor_empty(ndim, shape, precision, is_signed, &tensor, error));
    for (int p = 0; nbytes && p < planes.type.bits; p++)
        memcpy(qp_planes_select(tensor->planes, p, 1).base, qp_planes_select(planes, p, 1).base,
               planes.stride);
    if (negatives == QP_NEGATIVES_REFUSED)
        QP_TRY(refuse_negatives(tensor, error));
    if (negatives == QP_SIGN_MAGNITUDE && is_signed)
        negate_where_signed(tensor->planes, tensor->shape.size);
    *out = qp_tensor_take(&tensor);
    return QP_OK;
}

qp_status qp_to_caffe2(const qp_tensor *tensor, qp_negatives negatives, void *buffer, size_t nbytes,
                       qp_error *error) {
    if (tensor->groups.size || tensor->levels.storage || tensor->dropped ||
        tensor->params[QP_OFFSET].scalar != 0)
        return QP_FAIL(error, QP_ERROR_ARGUMENT,
                       "Caffe2 has one scale and one bias, and no groups, offset, levels or "
                       "dropped planes; export the tensor's codes instead");
    qp_planes planes;
    QP_TRY(view_buffer(tensor, buffer, nbytes, negatives, &planes, error));
    if (negatives == QP_NEGATIVES_REFUSED)
        QP_TRY(refuse_negatives(tensor, error));
    for (int p = 1; nbytes && p <= planes.type.bits; p++)
        planes.base[p * planes.stride - 1] = 0;
    QP_TEMPORARY(on_host);
    QP_TRY(qp_tensor_to(tensor, NULL, &on_host, error));
    QP_TRY(qp_copy_run(qp_backend_of(on_host), on_host->planes, tensor->shape.size, planes, error));
    if (negatives == QP_SIGN_MAGNITUDE && planes.type.is_signed && nbytes &&
        negate_where_signed(planes, tensor->shape.size))
        return QP_FAIL(error, QP_ERROR_OVERFLOW,
                       "the code -2^%d has no magnitude in that many bits; widen the tensor first",
                       qp_tensor_precision(tensor));
    return QP_OK;
}
