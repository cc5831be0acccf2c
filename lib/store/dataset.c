#include "store/dataset.h"

enum { LEAST_BLOCK = 16 << 10, GREATEST_BLOCK = 1 << 20, LISTS_PER_BLOCK = 8 };

int64_t qp_block_size_for(int64_t line_bytes) {
    int64_t size = LEAST_BLOCK;
    while (size < GREATEST_BLOCK &&
           line_bytes / size * (int64_t)sizeof(uint64_t) * LISTS_PER_BLOCK > size)
        size *= 2;
    return size;
}

qp_chunking qp_chunking_of(const qp_dataset_spec *spec, int axis, int64_t length) {
    const qp_shape *shape = &spec->shape;
    int64_t step_bytes =
        qp_shape_product(shape, axis + 1, shape->ndim) * (int64_t)qp_dtype_size(spec->dtype);
    int64_t per_run = qp_divide_up(shape->dims[axis], length);
    return (qp_chunking){.axis = axis,
                         .length = length,
                         .step_bytes = step_bytes,
                         .per_run = per_run,
                         .count = qp_shape_product(shape, 0, axis) * per_run,
                         .nbytes = length * step_bytes};
}

qp_chunk qp_chunk_at(const qp_dataset_spec *spec, const qp_chunking *chunking, int64_t number) {
    const int64_t *dims = spec->shape.dims;
    int64_t run = number / chunking->per_run, along = number % chunking->per_run * chunking->length;
    int64_t position = (run * dims[chunking->axis] + along) * chunking->step_bytes;
    qp_chunk chunk = {.line = position / qp_line_bytes(spec),
                      .offset = position % qp_line_bytes(spec),
                      .nbytes = qp_min(chunking->length, dims[chunking->axis] - along) *
                                chunking->step_bytes};
    chunk.start[chunking->axis] = along;
    for (int axis = chunking->axis - 1; axis >= 0; axis--) {
        chunk.start[axis] = run % dims[axis];
        run /= dims[axis];
    }
    return chunk;
}
