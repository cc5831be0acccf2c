/* Feeds a source's tensor, holding only a window of it in memory. */
#include "convert/source.h"
#include "core/backend.h"
#include "core/io.h"

/* A tensor up to this size is read once, however many passes are made over it. */
enum { WHOLE_TENSOR_BYTES = 64 << 20 };

static int64_t element_size(const qp_source_tensor *tensor) {
    return (int64_t)qp_dtype_size(tensor->dtype);
}

/* The elements in one entry of the first axis. Only a column-major window needs whole entries. */
static int64_t window_unit(const qp_source_tensor *tensor) {
    return tensor->column_major ? tensor->shape.size / tensor->shape.dims[0] : 1;
}

/* Describes the bytes just read: `entries` entries of the first axis, from `begin` on. */
static qp_status view_window(qp_source_feed *feed, int64_t begin, int64_t entries,
                             qp_error *error) {
    const qp_source_tensor *tensor = feed->tensor;
    int ndim = tensor->column_major ? tensor->shape.ndim : 1;
    for (int64_t axis = 0, stride = element_size(tensor); axis < ndim; axis++) {
        feed->window_dims[axis] = axis ? tensor->shape.dims[axis] : entries;
        feed->window_strides[axis] = stride;
        stride *= feed->window_dims[axis];
    }
    feed->window_first = begin * window_unit(tensor);
    qp_array array = {feed->bytes,          tensor->dtype,      ndim, feed->window_dims,
                      feed->window_strides, tensor->big_endian, NULL};
    return qp_array_feed_init(&feed->window, &array, error);
}

static qp_status load_window(qp_source_feed *feed, int64_t first, int64_t count, qp_error *error) {
    const qp_source_tensor *tensor = feed->tensor;
    int64_t size = element_size(tensor), unit = window_unit(tensor),
            total = tensor->shape.size / unit;
    int64_t begin = first / unit, end = qp_divide_up(first + count, unit);
    int64_t wanted = WHOLE_TENSOR_BYTES / size / unit;
    if (tensor->column_major)
        end = qp_min(qp_max(end, begin + wanted), total);
    if (tensor->shape.size * size <= WHOLE_TENSOR_BYTES) {
        begin = 0;
        end = total;
    }
    qp_array_feed_drop(&feed->window);
    feed->window = (qp_array_feed){0};
    int64_t run_bytes = (end - begin) * size;
    if (run_bytes * unit > feed->capacity) {
        free(feed->bytes);
        feed->bytes = qp_allocate(run_bytes * unit);
        feed->capacity = feed->bytes ? run_bytes * unit : 0;
        if (!feed->bytes)
            return QP_FAIL_MEMORY(error);
    }
    bool whole = end - begin == total;
    for (int64_t run = 0; run < (whole ? 1 : unit); run++)
        QP_TRY(qp_stream_read(&feed->stream, tensor->offset + (run * total + begin) * size,
                              (char *)feed->bytes + run * run_bytes,
                              whole ? run_bytes * unit : run_bytes, error));
    return view_window(feed, begin, end - begin, error);
}

static qp_status read_source(qp_feed *base, int64_t first, int64_t count, const void **out,
                             qp_error *error) {
    qp_source_feed *feed = (qp_source_feed *)base;
    qp_feed *window = &feed->window.feed;
    if (first < feed->window_first || first + count > feed->window_first + window->shape.size)
        QP_TRY(load_window(feed, first, count, error));
    return window->read(window, first - feed->window_first, count, out, error);
}

/* Each column-major window takes a pass over the whole, and an archive can only be read in order.
 */
static qp_status unzip(qp_source_feed *feed, const char *folder, qp_error *error) {
    QP_SCOPED(qp_stream_close) qp_stream member = feed->stream;
    feed->stream =
        (qp_stream){.path = member.path, .size = member.size, .is_open = true, .descriptor = -1};
    QP_TRY(qp_open_scratch(folder, member.size, &feed->stream.descriptor, error));
    QP_TRY(qp_feed_reserve(&feed->feed, qp_feed_slab(&feed->feed), error));
    for (int64_t done = 0, count; done < member.size; done += count) {
        count = qp_min(member.size - done, QP_SLAB_BYTES);
        QP_TRY(qp_stream_read(&member, done, feed->feed.scratch, count, error));
        QP_TRY(qp_write_at(feed->stream.descriptor, done, feed->feed.scratch, count, error));
    }
    return QP_OK;
}

qp_status qp_source_feed_open(qp_source_feed *feed, const qp_source_tensor *tensor,
                              const char *folder, qp_error *error) {
    *feed = (qp_source_feed){.feed = {.backend = qp_cpu_backend(),
                                      .dtype = tensor->dtype,
                                      .shape = tensor->shape,
                                      .read = read_source},
                             .tensor = tensor,
                             .stream = tensor->stream};
    if (!tensor->array.dtype) {
        QP_TRY(qp_stream_open(&feed->stream, error));
        bool is_large = tensor->shape.size * element_size(tensor) > WHOLE_TENSOR_BYTES;
        return is_large && tensor->column_major && tensor->stream.archive
                   ? unzip(feed, folder, error)
                   : QP_OK;
    }
    QP_TRY(qp_array_feed_init(&feed->window, &tensor->array, error));
    feed->feed.is_direct = feed->window.feed.is_direct;
    return QP_OK;
}

qp_status qp_source_read_blocks(qp_source_feed *feed, int64_t first, int64_t count,
                                qp_tensor *tensor, int64_t at, qp_error *error) {
    const qp_block_layout *layout = feed->tensor->blocks;
    int64_t nbytes = qp_blocks_nbytes(layout, count);
    QP_TRY(qp_feed_reserve(&feed->feed, qp_divide_up(nbytes, element_size(feed->tensor)), error));
    QP_TRY(qp_stream_read(&feed->stream, feed->tensor->offset + qp_blocks_nbytes(layout, first),
                          feed->feed.scratch, nbytes, error));
    return qp_blocks_read(layout, feed->feed.scratch, at, count, tensor, error);
}

void qp_source_feed_close(qp_source_feed *feed) {
    qp_array_feed_drop(&feed->window);
    qp_stream_close(&feed->stream);
    free(feed->bytes);
    free(feed->feed.scratch);
}
