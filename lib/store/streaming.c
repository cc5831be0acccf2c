/* Converting an array that need not fit in memory, on its way to a writer. */
#include "ops/ops.h"
#include "store/store.h"
#include "store/writer.h"

/* Each read ends a piece of work. */
typedef struct {
    qp_feed feed;
    qp_feed *inner;
    const qp_writer_options *options;
} spilling_feed;

static qp_status read_spilling(qp_feed *feed, int64_t first, int64_t count, const void **out,
                               qp_error *error) {
    const spilling_feed *self = (const spilling_feed *)feed;
    if (feed->spill)
        qp_spill_evict(feed->spill);
    QP_TRY(qp_check_cancelled(self->options, error));
    return self->inner->read(self->inner, first, count, out, error);
}

qp_status qp_writer_convert(const qp_writer *writer, qp_feed *feed, const qp_conversion *how,
                            qp_tensor **out, qp_error *error) {
    QP_SCOPED(qp_spill_drop) qp_spill spill = {.folder = writer->main.output.folder};
    spilling_feed own = {*feed, feed, &writer->options};
    own.feed.read = read_spilling;
    own.feed.spill = feed->is_direct ? NULL : &spill;
    if (!how->quantize)
        return qp_pack_feed(&own.feed, how->bits, how->sign, out, error);
    qp_quantize_options options;
    QP_TRY(qp_read_options(&options, sizeof options, how->quantize, error));
    options.size = sizeof options;
    options.compression = writer->options.compression;
    qp_quantize_options given = options;
    QP_TRY(qp_read_quantize_options(&given, &options, error));
    return qp_quantize_feed(&own.feed, &options, out, error);
}

const char *qp_writer_folder(const qp_writer *writer) {
    return writer->main.output.folder;
}

typedef struct {
    qp_feed feed;
    const qp_array_source *source;
    int64_t held_first, held_count;
    qp_error failure; /* after which the source is not asked again */
} source_feed;

static qp_status read_source(qp_feed *feed, int64_t first, int64_t count, const void **out,
                             qp_error *error) {
    source_feed *self = (source_feed *)feed;
    bool is_held =
        first >= self->held_first && first + count <= self->held_first + self->held_count;
    if (!is_held && !self->failure.status) {
        /* Passes start over, so a small array is read once. */
        bool is_small = feed->shape.size <= qp_feed_slab(feed);
        self->held_first = is_small ? 0 : first;
        self->held_count = is_small ? feed->shape.size : count;
        qp_error_set(&self->failure, QP_OK, "its source cannot be read");
        qp_status status = qp_feed_reserve(feed, self->held_count, &self->failure);
        if (status == QP_OK)
            status = self->source->read(self->source->context, self->held_first, self->held_count,
                                        feed->scratch, &self->failure);
        self->failure.status = status;
    }
    if (self->failure.status && error)
        *error = self->failure;
    QP_TRY(self->failure.status);
    *out = (const char *)feed->scratch + (first - self->held_first) * qp_dtype_size(feed->dtype);
    return QP_OK;
}

static void drop_source_feed(source_feed *feed) {
    free(feed->feed.scratch);
}

static qp_status prepare(qp_writer *writer, const qp_conversion *given, qp_feed *feed,
                         const qp_array_source *source, qp_tensor **out, qp_error *error) {
    qp_conversion how;
    QP_TRY(qp_writer_check_open(writer, error));
    QP_TRY(qp_read_options(&how, sizeof how, given, error));
    if (how.quantize && how.packs)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "an array is quantized or packed, not both");
    if (!qp_dtype_name(source->dtype))
        return QP_FAIL(error, QP_ERROR_TYPE, "the array has no valid element type");
    QP_TRY(qp_shape_init(&feed->shape, source->ndim, source->shape, error));
    return how.quantize || how.packs ? qp_writer_convert(writer, feed, &how, out, error) : QP_OK;
}

qp_status qp_writer_add_source(qp_writer *writer, const char *name, const qp_array_source *source,
                               const qp_conversion *how, qp_error *error) {
    QP_SCOPED(drop_source_feed)
    source_feed own = {{qp_cpu_backend(), source->dtype, .read = read_source}, .source = source};
    QP_TEMPORARY(converted);
    qp_status status = prepare(writer, how, &own.feed, source, &converted, error);
    if (status != QP_OK)
        return qp_writer_end_entry(writer, QP_TENSORS, name, status, error);
    return converted ? qp_writer_add_tensor(writer, name, converted, error)
                     : qp_writer_add_feed(writer, name, &own.feed, error);
}
