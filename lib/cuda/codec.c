#include "cuda/launch.h"

qp_status qp_cuda_copy_array(const qp_array *array, int64_t count, void *out, qp_error *error) {
    size_t size = qp_dtype_size(array->dtype);
    if (qp_array_is_plain(array))
        return CHECKED(qp_runtime_copy_within(array->data, count * size, out, qp_get_stream()));
    array_arguments a = {array->data, qp_merge_array_axes(array), (int)size, array->big_endian,
                         out};
    return LAUNCH(copy_array, &a, count);
}

qp_status qp_cuda_pack(const void *values, qp_dtype dtype, int64_t count, qp_planes out,
                       qp_span *span, qp_error *error) {
    uint32_t seen[3];
    SCRATCH(flags);
    if (span)
        QP_TRY(qp_cuda_zeros(sizeof seen, &flags, error));
    pack_arguments a = {values,
                        (int)qp_dtype_size(dtype),
                        qp_dtype_is_signed_integer(dtype),
                        dtype == QP_BOOL,
                        flags.bytes,
                        out};
    int64_t blocks = out.offset % WORD_BITS || a.size == 8 ? 0 : blocks_in(values, count),
            done = blocks * WORD_BITS;
    QP_TRY(a.size == 1 ? LAUNCH(pack_bytes, &a, blocks) : LAUNCH(pack_wide, &a, blocks));
    a.values = (const char *)values + done * a.size;
    QP_TRY(PRODUCE(pack, &a, qp_planes_from(out, done), count - done));
    if (!span)
        return QP_OK;
    QP_TRY(qp_cuda_download(flags.bytes, sizeof seen, seen, error));
    *span = (qp_span){(uint64_t)seen[1] << 32 | seen[0], seen[2]};
    return QP_OK;
}

qp_status qp_cuda_unpack(qp_planes codes, int64_t count, qp_dtype dtype, void *out,
                         qp_error *error) {
    unpack_arguments a = {codes, (int)qp_dtype_size(dtype), out};
    int64_t blocks = a.size < 8 ? blocks_in(out, count) : 0, done = blocks * WORD_BITS;
    QP_TRY(a.size == 1 ? LAUNCH(unpack_bytes, &a, blocks) : LAUNCH(unpack_wide, &a, blocks));
    if (done == count)
        return QP_OK;
    a = (unpack_arguments){qp_planes_from(codes, done), a.size, (char *)out + done * a.size};
    return LAUNCH(unpack, &a, count - done);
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

dequantize_arguments qp_cuda_describe(const qp_tensor *tensor) {
    dequantize_arguments a = {flat_of(tensor), .dtype = QP_FLOAT32};
    for (qp_role role = 0; role < QP_ROLE_END; role++)
        if (tensor->params[role].nested)
            a.nested[role] = flat_of(tensor->params[role].nested);
    return a;
}

bool qp_cuda_decodes_by_blocks(const qp_tensor *tensor, int64_t first, qp_dtype dtype) {
    const qp_grouping *groups = &tensor->groups;
    return qp_tensor_bits(tensor) <= LAYER_WORDS && !tensor->level_count && dtype != QP_FLOAT64 &&
           (!groups->size || (groups->size | groups->columns | first) % WORD_BITS == 0);
}

qp_status qp_cuda_dequantize(const qp_tensor *tensor, int64_t first, int64_t count, qp_dtype dtype,
                             void *out, qp_error *error) {
    dequantize_arguments a = qp_cuda_describe(tensor);
    a.first = first;
    a.dtype = dtype;
    a.out = out;
    int64_t blocks = qp_cuda_decodes_by_blocks(tensor, first, dtype) ? blocks_in(out, count) : 0;
    int64_t done = blocks * WORD_BITS;
    QP_TRY(LAUNCH(dequantize_blocks, &a, blocks));
    if (done == count)
        return QP_OK;
    a.first += done;
    a.out = (char *)out + done * qp_dtype_size(dtype);
    return LAUNCH(dequantize, &a, count - done);
}
