/* The calls that run one circuit. */
#include "ops/map.h"

static qp_status map_checked(qp_mapping *mapping, int arity, const qp_result *how, qp_tensor **out,
                             qp_error *error) {
    if (qp_arity(mapping->operation) != arity)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "%d is no qp_operation of %d operands",
                       mapping->operation, arity);
    for (int i = 0; i < arity; i++)
        QP_TRY(qp_check_operand(mapping->operands[i], error));
    QP_TRY(qp_read_how(how, &mapping->how, error));
    return qp_map(mapping, out, error);
}

qp_status qp_unary(qp_operation operation, qp_operand a, const qp_result *how, qp_tensor **out,
                   qp_error *error) {
    if (operation == QP_NOT && qp_result_dtype(QP_CAST, &a) == QP_BOOL)
        return qp_binary(QP_EQUAL, a, qp_int(0), how, out, error);
    return map_checked(&(qp_mapping){operation, .operands = {a}}, 1, how, out, error);
}

qp_status qp_binary(qp_operation operation, qp_operand a, qp_operand b, const qp_result *how,
                    qp_tensor **out, qp_error *error) {
    return map_checked(&(qp_mapping){operation, .operands = {a, b}}, 2, how, out, error);
}

qp_status qp_ternary(qp_operation operation, qp_operand a, qp_operand b, qp_operand c,
                     const qp_result *how, qp_tensor **out, qp_error *error) {
    return map_checked(&(qp_mapping){operation, .operands = {a, b, c}}, 3, how, out, error);
}

qp_status qp_map_planes(const qp_backend *backend, qp_operation operation, qp_input a, qp_input b,
                        int64_t count, qp_planes out, qp_error *error) {
    qp_map_job job = {operation, {a, b}, count, .overflow = QP_WRAP, .out = out};
    return count ? backend->map(&job, error) : QP_OK;
}

qp_status qp_fill(const qp_backend *backend, qp_planes out, int64_t count, qp_wide value,
                  qp_error *error) {
    return qp_map_planes(backend, QP_CAST, qp_constant_input(value), (qp_input){0}, count, out,
                         error);
}

/* Only a false result fits a type with no planes. */
qp_status qp_holds_anywhere(const qp_backend *backend, qp_operation comparison, qp_input a,
                            qp_input b, int64_t count, bool *out, qp_error *error) {
    qp_map_job job = {comparison, {a, b}, count, .exact = {1, false}};
    qp_status status = count ? backend->map(&job, error) : QP_OK;
    *out = status == QP_ERROR_OVERFLOW;
    return *out ? QP_OK : status;
}

qp_status qp_truth_of(const qp_tensor *tensor, qp_tensor **out, qp_error *error) {
    if (qp_tensor_bits(tensor) > 1)
        return qp_binary(QP_NOT_EQUAL, qp_of(tensor), qp_int(0), NULL, out, error);
    QP_TRY(qp_check_integers(tensor, error));
    QP_TRY(qp_tensor_codes(tensor, out, error));
    (*out)->planes.type.is_signed = false;
    return QP_OK;
}

qp_status qp_widened(const qp_tensor *tensor, qp_code_type type, qp_tensor **out, qp_error *error) {
    if (qp_type_equal(tensor->planes.type, type))
        return qp_tensor_codes(tensor, out, error);
    return qp_map(&(qp_mapping){QP_CAST, {qp_of(tensor)}, .how = *QP_AS(type)}, out, error);
}

static const char *sign_word(qp_code_type type) {
    return type.is_signed ? "signed" : "unsigned";
}

qp_status qp_fail_misfit(qp_code_type needed, qp_code_type type, qp_error *error) {
    if (type.is_signed && !needed.is_signed)
        needed = (qp_code_type){needed.bits + 1, true};
    return QP_FAIL(error, QP_ERROR_OVERFLOW, "the values need %d %s bits%s, and do not fit %d %s",
                   needed.bits, sign_word(needed), needed.bits > QP_MAX_BITS ? " or more" : "",
                   type.bits, sign_word(type));
}
