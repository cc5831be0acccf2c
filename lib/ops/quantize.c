/* Checks what is asked of a quantizer, and picks one. */
#include "core/float_mode.h"
#include "ops/quantizer.h"

#include <inttypes.h>

enum { DEFAULT_BITS = 4, DEFAULT_GROUP_SIZE = 32 };

static qp_status check_size_options(const qp_quantize_options *options, qp_error *error) {
    if (!(options->bpw >= QP_MIN_BPW && options->bpw <= QP_MAX_BPW))
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "bpw is from %d to %d bits per weight, not %g",
                       QP_MIN_BPW, QP_MAX_BPW, options->bpw);
    if (options->bits || options->group_size || options->symmetric)
        return QP_FAIL(error, QP_ERROR_ARGUMENT,
                       "bpw chooses the bits, groups and symmetry itself; give it without them");
    if ((unsigned)options->compression >= QP_COMPRESS_NONE)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "bpw needs compression by zstd or LZ4");
    return QP_OK;
}

qp_status qp_read_quantize_options(const qp_quantize_options *given, qp_quantize_options *out,
                                   qp_error *error) {
    QP_TRY(qp_read_options(out, sizeof *out, given, error));
    out->size = sizeof *out;
    if (out->bpw != 0)
        return check_size_options(out, error);
    out->bits = out->bits ? out->bits : DEFAULT_BITS;
    out->group_size = out->group_size ? out->group_size : DEFAULT_GROUP_SIZE;
    if (out->bits < 1 || out->bits > QP_MAX_QUANTIZE_BITS)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "quantizing takes 1 to %d bits, not %d",
                       QP_MAX_QUANTIZE_BITS, out->bits);
    if (out->group_size < QP_GROUP_TENSOR)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "the group size must be positive, not %" PRId64,
                       out->group_size);
    return QP_OK;
}

qp_status qp_quantize_feed(qp_feed *feed, const qp_quantize_options *options, qp_tensor **out,
                           qp_error *error) {
    if (!qp_dtype_is_wide_float(feed->dtype))
        return QP_FAIL(error, QP_ERROR_TYPE,
                       "quantizing takes float16, bfloat16, float32 or float64, not %s%s",
                       qp_dtype_label(feed->dtype),
                       qp_dtype_is_integer(feed->dtype) ? "; pack integers instead" : "");
    QP_DEFAULT_FLOAT_MODE();
    return (options->bpw != 0 ? qp_quantize_to_size : qp_quantize_to_width)(feed, options, out,
                                                                            error);
}

qp_status qp_quantize(const qp_array *values, const qp_quantize_options *given, qp_tensor **out,
                      qp_error *error) {
    qp_quantize_options options;
    QP_TRY(qp_read_quantize_options(given, &options, error));
    QP_SCOPED(qp_array_feed_drop) qp_array_feed array;
    QP_TRY(qp_array_feed_anywhere(&array, values, error));
    return qp_quantize_feed(&array.feed, &options, out, error);
}
