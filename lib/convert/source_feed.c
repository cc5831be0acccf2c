/* Feeds a source's tensor, holding only a window of it in memory. */
#include "convert/source.h"

#include "core/strided.h"

/* A tensor up to this size is read once, however many passes are made over it. */
enum { WHOLE_TENSOR_BYTES = 64 << 20 };

static int64_t element_size(const qp_source_tensor *tensor) {
    return (int64_t)qp_dtype_size(tensor->dtype);
}

/* The elements in one entry of the first axis. Only a column-major window needs whole entries. */
static int64_t window_unit(const qp_source_tensor *tensor) {
    return tensor->column_major ? tensor->shape.size / tensor->shape.dims[0] : 1;
}

static qp_status load_window(qp_source_feed *feed, int64_t first, int64_t count, qp_error *error) {
    const qp_source_tensor *tensor = feed->tensor;
    int64_t size = element_size(tensor), unit = window_unit(tensor),
            total = tensor->shape.size / unit;
    int64_t begin = first / unit, end = qp_divide_up(first + count, unit);
    /* Each column-major window takes a pass over the file, which is slow through an archive. */
    int64_t wanted = qp_max(WHOLE_TENSOR_BYTES / size / unit, feed->stream.archive ? total / 8 : 0);
    if (tensor->column_major)
        end = qp_min(qp_max(end, begin + wanted), total);
    if (tensor->shape.size * size <= WHOLE_TENSOR_BYTES) {
        begin = 0;
        end = total;
    }
    feed->window_count = 0;
    int64_t run_bytes = (end - begin) * size;
    if (run_bytes * unit > feed->window_capacity) {
        free(feed->window);
        feed->window = qp_allocate(run_bytes * unit);
        feed->window_capacity = feed->window ? run_bytes * unit : 0;
        if (!feed->window)
            return QP_FAIL_MEMORY(error);
    }
    bool whole = end - begin == total;
    for (int64_t run = 0; run < (whole ? 1 : unit); run++)
        QP_TRY(qp_stream_read(&feed->stream, tensor->offset + (run * total + begin) * size,
                              (char *)feed->window + run * run_bytes,
                              whole ? run_bytes * unit : run_bytes, error));
    feed->window_first = begin * unit;
    feed->window_count = (end - begin) * unit;
    return QP_OK;
}

static qp_status read_from_stream(qp_feed *base, int64_t first, int64_t count, const void **out,
                                  qp_error *error) {
    qp_source_feed *feed = (qp_source_feed *)base;
    const qp_source_tensor *tensor = feed->tensor;
    if (first < feed->window_first || first + count > feed->window_first + feed->window_count)
        QP_TRY(load_window(feed, first, count, error));
    first -= feed->window_first;

    qp_shape shape = tensor->column_major ? tensor->shape : qp_shape_of_vector(0);
    shape.dims[0] = feed->window_count / window_unit(tensor);
    int64_t strides[QP_MAX_RANK] = {element_size(tensor)};
    for (int axis = 1; axis < shape.ndim; axis++)
        strides[axis] = strides[axis - 1] * shape.dims[axis - 1];
    qp_array window = {feed->window, tensor->dtype, shape.ndim,
                       shape.dims,   strides,       tensor->big_endian};
    if (qp_array_is_plain(&window)) {
        *out = (const char *)feed->window + first * element_size(tensor);
        return QP_OK;
    }
    QP_TRY(qp_feed_reserve(base, count, error));
    qp_copy_strided(&window, first, count, base->scratch);
    *out = base->scratch;
    return QP_OK;
}

qp_status qp_source_feed_open(qp_source_feed *feed, const qp_source_tensor *tensor,
                              qp_error *error) {
    *feed = (qp_source_feed){.tensor = tensor, .stream = tensor->stream};
    if (tensor->array.dtype)
        return qp_array_feed_init(&feed->memory, &tensor->array, error);
    feed->memory.feed =
        (qp_feed){.dtype = tensor->dtype, .shape = tensor->shape, .read = read_from_stream};
    return qp_stream_open(&feed->stream, error);
}

void qp_source_feed_close(qp_source_feed *feed) {
    qp_array_feed_drop(&feed->memory);
    qp_stream_close(&feed->stream);
    free(feed->window);
}
