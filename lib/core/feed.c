#include "core/feed.h"

#include "core/backend.h"
#include "core/memory.h"
#include "core/strided.h"

int64_t qp_feed_slab(const qp_feed *feed) {
    return feed->is_direct ? QP_MAX_ELEMENTS : QP_SLAB_BYTES / (int64_t)qp_dtype_size(feed->dtype);
}

qp_status qp_feed_reserve(qp_feed *feed, int64_t count, qp_error *error) {
    size_t nbytes = count * qp_dtype_size(feed->dtype);
    if (feed->scratch && nbytes <= feed->scratch_size)
        return QP_OK;
    free(feed->scratch);
    feed->scratch = qp_allocate(nbytes);
    feed->scratch_size = nbytes;
    return feed->scratch ? QP_OK : QP_FAIL_MEMORY(error);
}

static qp_status read_array(qp_feed *feed, int64_t first, int64_t count, const void **out,
                            qp_error *error) {
    qp_array_feed *self = (qp_array_feed *)feed;
    size_t size = qp_dtype_size(feed->dtype);
    if (feed->is_direct) {
        *out = (const char *)self->array.data + first * size;
        return QP_OK;
    }
    if (!self->held_count || first < self->held_first ||
        first + count > self->held_first + self->held_count) {
        self->held_count = 0;
        QP_TRY(qp_feed_reserve(feed, count, error));
        qp_copy_strided(&self->array, first, count, feed->scratch);
        self->held_first = first;
        self->held_count = count;
    }
    *out = (const char *)feed->scratch + (first - self->held_first) * size;
    return QP_OK;
}

qp_status qp_array_feed_anywhere(qp_array_feed *feed, const qp_array *array, qp_error *error) {
    *feed = (qp_array_feed){.feed = {.dtype = array->dtype, .read = read_array}, .array = *array};
    if (!qp_dtype_name(array->dtype))
        return QP_FAIL(error, QP_ERROR_TYPE, "the array has no valid element type");
    QP_TRY(qp_shape_init(&feed->feed.shape, array->ndim, array->shape, error));
    int64_t count = feed->feed.shape.size;
    if (!array->data && count)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "the array's data is NULL");
    QP_TRY(qp_find_backend(array->device, &feed->feed.backend, error));
    feed->feed.is_direct = array->data && qp_array_is_plain(array);
    if (feed->feed.is_direct || qp_names_host(array->device))
        return QP_OK;
    const qp_backend *backend = feed->feed.backend;
    QP_TRY(qp_storage_new(backend, count * qp_dtype_size(array->dtype), &feed->copy, error));
    feed->array.data = feed->copy->bytes;
    feed->feed.is_direct = true;
    return count ? backend->copy_array(array, count, feed->copy->bytes, error) : QP_OK;
}

qp_status qp_array_feed_init(qp_array_feed *feed, const qp_array *array, qp_error *error) {
    if (qp_names_host(array->device))
        return qp_array_feed_anywhere(feed, array, error);
    *feed = (qp_array_feed){0};
    return QP_FAIL(error, QP_ERROR_ARGUMENT,
                   "the array is on " QP_NAME "; copy it to the cpu first", array->device);
}

void qp_array_feed_drop(qp_array_feed *feed) {
    free(feed->feed.scratch);
    qp_storage_release(feed->copy);
}
