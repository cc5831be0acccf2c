#include "cuda/launch.h"

qp_status qp_cuda_pack(const void *values, qp_dtype dtype, int64_t count, qp_planes out,
                       qp_span *span, qp_error *error) {
    uint32_t seen[3] = {0};
    SCRATCH(flags);
    if (span)
        QP_TRY(qp_cuda_scratch_of(seen, sizeof seen, &flags, error));
    pack_arguments arguments = {values, (int)qp_dtype_size(dtype),
                                qp_dtype_is_signed_integer(dtype), dtype == QP_BOOL, flags.bytes};
    QP_TRY(PRODUCE(pack, &arguments, out, count));
    if (!span)
        return QP_OK;
    QP_TRY(qp_cuda_download(flags.bytes, sizeof seen, seen, error));
    *span = (qp_span){(uint64_t)seen[1] << 32 | seen[0], seen[2]};
    return QP_OK;
}

qp_status qp_cuda_unpack(qp_planes codes, int64_t count, qp_dtype dtype, void *out,
                         qp_error *error) {
    unpack_arguments arguments = {codes, (int)qp_dtype_size(dtype), out};
    return LAUNCH(unpack, &arguments, count);
}

static flat_tensor flat_of(const qp_tensor *tensor) {
    flat_tensor flat = {tensor->planes, tensor->dropped, tensor->groups,
                        .levels = {tensor->levels.data, tensor->levels.dtype, 0}};
    for (qp_role role = 0; role < QP_ROLE_END; role++) {
        const qp_parameter *own = &tensor->params[role];
        flat.params[role] = (float_source){own->array.data, own->array.dtype, own->scalar};
    }
    return flat;
}

qp_status qp_cuda_dequantize(const qp_tensor *tensor, int64_t first, int64_t count, qp_dtype dtype,
                             void *out, qp_error *error) {
    dequantize_arguments arguments = {flat_of(tensor), .first = first, .dtype = dtype, .out = out};
    for (qp_role role = 0; role < QP_ROLE_END; role++)
        if (tensor->params[role].nested)
            arguments.nested[role] = flat_of(tensor->params[role].nested);
    return LAUNCH(dequantize, &arguments, count);
}
