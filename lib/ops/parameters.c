/* Parameters and codes that the caller brings. */
#include "ops/floats.h"
#include "ops/operands.h"
#include "ops/ops.h"

#include <qplanes/compute.h>
#include <qplanes/device.h>

#include <inttypes.h>
#include <math.h>

/* Nested parameters decode in float32, which holds integers of this many bits. */
enum { MAX_ZERO_POINT_BITS = 24 };

/* A table of levels may come from any device, and an array of parameters may not. */
static qp_status copy_floats(const qp_tensor *tensor, const qp_array *array, bool may_move,
                             qp_floats *out, qp_error *error) {
    QP_SCOPED(qp_array_feed_drop) qp_array_feed values;
    QP_TRY(qp_array_feed_anywhere(&values, array, error));
    if (!may_move)
        QP_TRY(qp_check_same_backend(qp_backend_of(tensor), values.feed.backend, error));
    if (!qp_dtype_is_wide_float(array->dtype))
        return QP_FAIL(error, QP_ERROR_TYPE, "needs floats of 16 bits or more, not %s",
                       qp_dtype_label(array->dtype));
    QP_TRY(qp_check_finite(&values.feed, error));
    QP_TRY(qp_floats_allocate(out, qp_backend_of(tensor), array->dtype, values.feed.shape.size,
                              error));
    return qp_array_copy(array, qp_tensor_device(tensor), out->data, error);
}

static qp_status set_levels(qp_tensor *tensor, const qp_array *levels, qp_error *error) {
    qp_code_type type = tensor->planes.type;
    if (type.is_signed || type.bits > QP_MAX_LEVEL_BITS)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "only unsigned codes of up to %d bits have levels",
                       QP_MAX_LEVEL_BITS);
    if (levels->ndim != 1 || levels->shape[0] != 1 << type.bits)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "%d bits need a list of %d", type.bits,
                       1 << type.bits);
    QP_TRY(copy_floats(tensor, levels, true, &tensor->levels, error));
    tensor->level_count = levels->shape[0];
    return qp_dtype_size(levels->dtype) < sizeof(float)
               ? qp_convert_floats(&tensor->levels, tensor->level_count, false, QP_FLOAT32, error)
               : QP_OK;
}

static qp_status shape_of(const qp_param *param, qp_shape *out, qp_error *error) {
    if (param->kind == QP_PARAM_ARRAY)
        return qp_shape_init(out, param->array.ndim, param->array.shape, error);
    *out = param->tensor->shape;
    return QP_OK;
}

static qp_shape without_ones(const qp_shape *shape) {
    qp_shape squeezed = {.size = shape->size};
    for (int axis = 0; axis < shape->ndim; axis++)
        if (shape->dims[axis] != 1)
            squeezed.dims[squeezed.ndim++] = shape->dims[axis];
    return squeezed;
}

/* Accepts [rows, groups], or the tensor's own row axes and then groups, ignoring axes of one. */
static qp_status check_shape(const qp_tensor *tensor, const qp_grouping *groups,
                             const qp_param *param, qp_error *error) {
    qp_shape given, wanted = qp_shape_of_matrix(groups->shape[0], groups->shape[1]);
    QP_TRY(shape_of(param, &given, error));
    qp_shape row_axes = tensor->shape;
    row_axes.ndim = groups->axis;
    if (groups->axis < tensor->shape.ndim)
        row_axes.dims[row_axes.ndim++] = groups->shape[1];
    qp_shape squeezed = without_ones(&given), flat = without_ones(&wanted);
    row_axes = without_ones(&row_axes);
    if (qp_shape_equal(&squeezed, &flat) || qp_shape_equal(&squeezed, &row_axes))
        return QP_OK;
    return QP_FAIL(error, QP_ERROR_ARGUMENT,
                   "has the shape %s, and a group size of %" PRId64 " needs [rows, groups] = %s",
                   qp_shape_format(&given).text, groups->size, qp_shape_format(&wanted).text);
}

static qp_status copy_nested(const qp_tensor *nested, const qp_grouping *groups, qp_tensor **out,
                             qp_error *error) {
    for (qp_role role = 0; role < QP_ROLE_END; role++)
        if (nested->params[role].nested)
            return QP_FAIL(error, QP_ERROR_ARGUMENT,
                           "its own %s is a tensor, and parameters nest only once",
                           qp_role_names[role]);
    QP_SCOPED(qp_tensor_drop) qp_tensor *matrix = NULL;
    QP_TRY(qp_tensor_reshape(nested, 2, groups->shape, &matrix, error));
    return qp_tensor_copy(matrix, out, error);
}

static qp_status copy_parameter(const qp_tensor *tensor, const qp_grouping *groups,
                                const qp_param *param, qp_parameter *out, qp_error *error) {
    switch (param->kind) {
    case QP_PARAM_ABSENT: return QP_OK;
    case QP_PARAM_SCALAR:
        out->scalar = param->scalar;
        return isfinite(out->scalar) ? QP_OK : QP_FAIL(error, QP_ERROR_ARGUMENT, "must be finite");
    case QP_PARAM_ARRAY:
        QP_TRY(check_shape(tensor, groups, param, error));
        return copy_floats(tensor, &param->array, false, &out->array, error);
    case QP_PARAM_TENSOR:
        QP_TRY(check_shape(tensor, groups, param, error));
        QP_TRY(qp_check_device(param->tensor, qp_backend_of(tensor), error));
        return copy_nested(param->tensor, groups, &out->nested, error);
    }
    return QP_FAIL(error, QP_ERROR_ARGUMENT, "%d is no qp_param_kind", param->kind);
}

static qp_status set_parameter(qp_tensor *tensor, qp_role role, const qp_param *param,
                               const qp_grouping *groups, qp_error *error) {
    QP_SCOPED(qp_parameter_drop) qp_parameter parameter = qp_default_parameter(role);
    QP_TRY(copy_parameter(tensor, groups, param, &parameter, error));
    qp_parameter old = tensor->params[role];
    tensor->params[role] = parameter;
    parameter = old;
    tensor->groups = (qp_grouping){0};
    for (role = 0; role < QP_ROLE_END; role++)
        if (qp_is_per_group(&tensor->params[role]))
            tensor->groups = *groups;
    tensor->quality = (qp_quality){0};
    return QP_OK;
}

qp_status qp_tensor_set_param(qp_tensor *tensor, qp_role role, const qp_param *param,
                              qp_error *error) {
    if ((unsigned)role >= QP_ROLE_END)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "%d is no qp_role", role);
    qp_grouping groups = tensor->groups;
    if (!groups.size)
        groups = qp_grouping_of(&tensor->shape, qp_default_group_axis(&tensor->shape), INT64_MAX);
    QP_TRY_IN(set_parameter(tensor, role, param, &groups, error), error, "%s", qp_role_names[role]);
    return QP_OK;
}

/* Integers are packed under a scale of -1, and floats change sign, so nothing is rounded. */
static qp_status set_zero_point(qp_tensor *tensor, const qp_param *zero_point,
                                const qp_grouping *groups, qp_error *error) {
    qp_param bias = *zero_point;
    bias.scalar = 0 - zero_point->scalar;
    QP_SCOPED(qp_tensor_drop) qp_tensor *packed = NULL;
    if (bias.kind == QP_PARAM_TENSOR)
        return QP_FAIL(error, QP_ERROR_TYPE, "cannot be a tensor; give a bias instead");
    if (bias.kind == QP_PARAM_ARRAY && qp_dtype_is_integer(bias.array.dtype)) {
        QP_TRY(qp_pack(&bias.array, 0, QP_SIGN_AUTO, &packed, error));
        if (qp_tensor_precision(packed) > MAX_ZERO_POINT_BITS)
            return QP_FAIL(error, QP_ERROR_OVERFLOW, "integers must be under 2^%d; give float64",
                           MAX_ZERO_POINT_BITS);
        packed->params[QP_SCALE].scalar = -1;
        bias = (qp_param){.kind = QP_PARAM_TENSOR, .tensor = packed};
    }
    QP_TRY(set_parameter(tensor, QP_BIAS, &bias, groups, error));
    qp_floats *floats = &tensor->params[QP_BIAS].array;
    return floats->storage
               ? qp_convert_floats(floats, qp_group_count(groups), true, floats->dtype, error)
               : QP_OK;
}

/* Several sizes can give one count of groups, so only a power of two is taken for granted. */
static qp_status infer_group_size(const qp_codes_options *options, qp_grouping *groups,
                                  const qp_shape *codes_shape, qp_error *error) {
    const qp_param *params[] = {&options->scale, &options->bias, &options->zero_point,
                                &options->offset};
    for (size_t i = 0; i < QP_COUNT(params) && codes_shape->size; i++) {
        qp_shape shape;
        if (params[i]->kind != QP_PARAM_ARRAY && params[i]->kind != QP_PARAM_TENSOR)
            continue;
        QP_TRY(shape_of(params[i], &shape, error));
        int64_t size = codes_shape->size / qp_max(shape.size, 1);
        if (size * shape.size == codes_shape->size && (size & (size - 1)) == 0)
            *groups = qp_grouping_of(codes_shape, groups->axis, size);
        break;
    }
    return QP_OK;
}

static qp_status choose_groups(const qp_codes_options *options, const qp_shape *shape,
                               qp_grouping *out, qp_error *error) {
    int axis = options->group_axis ? *options->group_axis : qp_default_group_axis(shape);
    if (axis < -shape->ndim || axis > shape->ndim)
        return QP_FAIL(error, QP_ERROR_INDEX, "the group axis %d is out of range for rank %d", axis,
                       shape->ndim);
    if (options->group_size < 0)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "the group size must be positive");
    *out = qp_grouping_of(shape, axis < 0 ? axis + shape->ndim : axis,
                          options->group_size ? options->group_size : INT64_MAX);
    return options->group_size ? QP_OK : infer_group_size(options, out, shape, error);
}

static qp_status read_codes_options(const qp_codes_options *given, qp_codes_options *options,
                                    qp_error *error) {
    QP_TRY(qp_read_options(options, sizeof *options, given, error));
    if (options->bias.kind && options->zero_point.kind)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "give a bias or a zero point, not both");
    if (!options->bits && options->levels && options->levels->ndim == 1 &&
        options->levels->shape[0] > 1)
        options->bits = 64 - __builtin_clzll(options->levels->shape[0] - 1);
    return qp_check_sign(options->sign, error);
}

static qp_status set_history(qp_tensor *tensor, const qp_codes_options *options, qp_error *error) {
    if (options->source_dtype && !qp_dtype_name(options->source_dtype))
        return QP_FAIL(error, QP_ERROR_TYPE, "%d is no qp_dtype", options->source_dtype);
    int most = options->levels ? 0 : QP_MAX_BITS - qp_tensor_bits(tensor);
    if (options->dropped < 0 || options->dropped > most)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "from 0 to %d planes can be dropped, not %d", most,
                       options->dropped);
    if (!memchr(options->quality.method, 0, sizeof options->quality.method))
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "the name of the method is too long");
    tensor->source_dtype = options->source_dtype ? options->source_dtype : QP_FLOAT32;
    tensor->dropped = options->dropped;
    tensor->folds = options->folds;
    tensor->quality = options->quality;
    return QP_OK;
}

/* Takes over a new tensor of plain codes. */
static qp_status describe_codes(qp_tensor **codes, const qp_codes_options *options, qp_tensor **out,
                                qp_error *error) {
    qp_tensor *tensor = *codes;
    qp_grouping groups;
    QP_TRY(choose_groups(options, &tensor->shape, &groups, error));
    const qp_param *params[QP_ROLE_END] = {&options->scale, &options->bias, &options->offset};
    for (qp_role role = 0; role < QP_ROLE_END; role++)
        QP_TRY_IN(set_parameter(tensor, role, params[role], &groups, error), error, "%s",
                  qp_role_names[role]);
    if (options->zero_point.kind)
        QP_TRY_IN(set_zero_point(tensor, &options->zero_point, &groups, error), error,
                  "zero point");
    if (options->levels)
        QP_TRY_IN(set_levels(tensor, options->levels, error), error, "levels");
    QP_TRY(set_history(tensor, options, error));
    *out = qp_tensor_take(codes);
    return QP_OK;
}

qp_status qp_from_codes(const qp_array *codes, const qp_codes_options *given, qp_tensor **out,
                        qp_error *error) {
    qp_codes_options options;
    QP_TEMPORARY(tensor);
    QP_TRY(read_codes_options(given, &options, error));
    QP_TRY(qp_pack(codes, options.bits, options.sign, &tensor, error));
    return describe_codes(&tensor, &options, out, error);
}

qp_status qp_from_packed_codes(const qp_tensor *codes, const qp_codes_options *given,
                               qp_tensor **out, qp_error *error) {
    qp_codes_options options;
    QP_TEMPORARY(tensor);
    QP_TRY(read_codes_options(given, &options, error));
    bool is_signed = options.sign ? options.sign == QP_SIGNED : qp_tensor_is_signed(codes);
    int own_bits = (int)qp_min(qp_max(qp_tensor_precision(codes) + is_signed, 1), QP_MAX_BITS);
    qp_result how = QP_OPTIONS(qp_result, .bits = options.bits ? options.bits : own_bits,
                               .is_signed = is_signed);
    QP_TRY(qp_unary(QP_CAST, qp_of(codes), &how, &tensor, error));
    return describe_codes(&tensor, &options, out, error);
}
