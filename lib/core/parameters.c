/* How a tensor holds its scale, bias, offset, levels and groups. */
#include "core/tensor.h"

qp_status qp_floats_allocate(qp_floats *floats, const qp_backend *backend, qp_dtype dtype,
                             int64_t count, qp_error *error) {
    return qp_floats_allocate_in(NULL, floats, backend, dtype, count, error);
}

qp_status qp_floats_allocate_in(qp_spill *spill, qp_floats *floats, const qp_backend *backend,
                                qp_dtype dtype, int64_t count, qp_error *error) {
    qp_storage *storage;
    QP_TRY(qp_spill_storage(spill, backend, count * qp_dtype_size(dtype), &storage, error));
    *floats = (qp_floats){storage, storage->bytes, dtype};
    return QP_OK;
}

qp_parameter qp_default_parameter(qp_role role) {
    return (qp_parameter){.scalar = role == QP_SCALE};
}

void qp_parameter_drop(qp_parameter *parameter) {
    qp_tensor_free(parameter->nested);
    qp_storage_release(parameter->array.storage);
    *parameter = (qp_parameter){0};
}

int qp_default_group_axis(const qp_shape *shape) {
    return shape->ndim >= 2;
}

qp_grouping qp_grouping_of(const qp_shape *shape, int axis, int64_t size) {
    int64_t columns = qp_shape_product(shape, axis, shape->ndim);
    size = qp_max(1, qp_min(size, columns));
    return (qp_grouping){
        axis, size, columns, {qp_shape_product(shape, 0, axis), qp_divide_up(columns, size)}};
}

bool qp_tensor_is_scaled(const qp_tensor *tensor) {
    bool scaled = tensor->groups.size || tensor->level_count || tensor->dropped;
    for (qp_role role = 0; role < QP_ROLE_END; role++)
        scaled |= tensor->params[role].scalar != qp_default_parameter(role).scalar;
    return scaled;
}

qp_param qp_tensor_param(const qp_tensor *tensor, qp_role role) {
    if ((unsigned)role >= QP_ROLE_END)
        return (qp_param){.kind = QP_PARAM_ABSENT};
    const qp_parameter *parameter = &tensor->params[role];
    if (parameter->nested)
        return (qp_param){.kind = QP_PARAM_TENSOR, .tensor = parameter->nested};
    if (parameter->array.storage)
        return (qp_param){.kind = QP_PARAM_ARRAY,
                          .array = {.data = parameter->array.data,
                                    .dtype = parameter->array.dtype,
                                    .ndim = 2,
                                    .shape = tensor->groups.shape,
                                    .device = qp_tensor_device(tensor)}};
    return (qp_param){.kind = QP_PARAM_SCALAR, .scalar = parameter->scalar};
}

qp_array qp_tensor_levels(const qp_tensor *tensor) {
    return (qp_array){.data = tensor->levels.data,
                      .dtype = tensor->levels.dtype,
                      .ndim = 1,
                      .shape = &tensor->level_count,
                      .device = qp_tensor_device(tensor)};
}

int qp_tensor_group_axis(const qp_tensor *tensor) {
    return tensor->groups.axis;
}

int64_t qp_tensor_group_size(const qp_tensor *tensor) {
    return tensor->groups.size;
}
