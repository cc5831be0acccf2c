#include "ops/output.h"

#include "ops/map.h"

void qp_output_drop(qp_output *output) {
    qp_tensor_drop(&output->tensor);
}

qp_status qp_check_overflow(qp_overflow overflow, qp_error *error) {
    if ((unsigned)overflow > QP_SATURATE)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "%d is no qp_overflow", overflow);
    return QP_OK;
}

qp_status qp_read_how(const qp_result *given, qp_result *out, qp_error *error) {
    *out = (qp_result){0};
    if (!given)
        return QP_OK;
    QP_TRY(qp_read_options(out, sizeof *out, given, error));
    QP_TRY(qp_check_overflow(out->overflow, error));
    qp_code_type named = {out->bits, out->is_signed};
    if (named.bits)
        QP_TRY(qp_check_code_type(named, error));
    else if (named.is_signed)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "a result's sign needs its number of bits too");
    if (!out->into)
        return QP_OK;
    qp_code_type own = out->into->planes.type;
    if (named.bits && !qp_type_equal(named, own))
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "the output tensor does not have the type named");
    out->bits = own.bits;
    out->is_signed = own.is_signed;
    QP_TRY(qp_check_integers(out->into, error));
    return qp_check_writable(out->into, error);
}

qp_status qp_check_into_shape(const qp_tensor *into, const qp_shape *shape, qp_error *error) {
    if (!qp_shape_equal(&into->shape, shape))
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "the result has the shape %s, and the output %s",
                       qp_shape_format(shape).text, qp_shape_format(&into->shape).text);
    return QP_OK;
}

qp_status qp_choose_backend(const qp_result *how, const qp_tensor *tensor, const qp_backend **out,
                            qp_error *error) {
    if (tensor && !how->device) {
        *out = qp_backend_of(tensor);
        return QP_OK;
    }
    QP_TRY(qp_find_backend(how->device, out, error));
    return tensor ? qp_check_device(tensor, *out, error) : QP_OK;
}

qp_status qp_output_begin(qp_output *output, const qp_result *how, const qp_tensor *input,
                          qp_error *error) {
    QP_TRY(qp_read_how(how, &output->how, error));
    const qp_tensor *placed = output->how.into ? output->how.into : input;
    QP_TRY(qp_choose_backend(&output->how, placed, &output->backend, error));
    return input ? qp_output_reads(output, input, error) : QP_OK;
}

qp_status qp_output_reads(qp_output *output, const qp_tensor *input, qp_error *error) {
    output->overlaps_input |= qp_overlaps(output->how.into, input);
    if (output->how.bits)
        QP_TRY(qp_check_integers(input, error));
    return qp_check_device(input, output->backend, error);
}

qp_code_type qp_output_modulus(qp_output *output, qp_code_type exact) {
    qp_result *how = &output->how;
    if (!how->bits && exact.bits > QP_MAX_BITS) {
        how->bits = QP_MAX_BITS;
        how->is_signed = exact.is_signed;
    }
    bool wraps = how->bits && how->bits <= exact.bits && how->overflow == QP_WRAP;
    return wraps ? (qp_code_type){how->bits, how->is_signed} : exact;
}

static bool has_wanted_type(const qp_result *how, qp_code_type type) {
    return how->bits ? qp_type_equal(type, (qp_code_type){how->bits, how->is_signed})
                     : type.bits <= QP_MAX_BITS;
}

qp_status qp_output_allocate(qp_output *output, const qp_shape *shape, qp_code_type type,
                             qp_dtype dtype, qp_error *error) {
    qp_tensor *into = output->how.into;
    if (into)
        QP_TRY(qp_check_into_shape(into, shape, error));
    if (into && !output->overlaps_input && has_wanted_type(&output->how, type)) {
        qp_tensor_mark_written(into);
        return qp_tensor_share(into, &output->tensor, error);
    }
    return qp_tensor_allocate_wide(output->backend, shape, type, qp_dtype_holding(type, dtype),
                                   &output->tensor, error);
}

qp_status qp_output_finish(qp_output *output, qp_tensor **out, qp_error *error) {
    const qp_tensor *written = output->tensor, *into = output->how.into;
    if (into ? written->storage != into->storage
             : !has_wanted_type(&output->how, written->planes.type))
        return qp_map(
            &(qp_mapping){
                QP_CAST, {qp_of(written)}, output->how, .checks_first = output->overlaps_input},
            out, error);
    if (out)
        *out = qp_tensor_take(&output->tensor);
    return QP_OK;
}
