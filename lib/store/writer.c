#include "store/writer.h"

#include "core/text.h"
#include "store/checksum.h"
#include "store/reader.h"
#include "store/store.h"

#include <errno.h>
#include <unistd.h>

static void drop_writer(qp_writer **writer) {
    qp_writer_free(*writer);
}

qp_status qp_writer_open(const char *path, const qp_writer_options *given, qp_writer **out,
                         qp_error *error) {
    qp_writer_options options;
    QP_TRY(qp_read_options(&options, sizeof options, given, error));
    if ((unsigned)options.compression > QP_COMPRESS_NONE)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "%d is no qp_compression", options.compression);
    if (options.max_shard_size < 0)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "the size of a shard cannot be negative");
    QP_SCOPED(drop_writer) qp_writer *writer = calloc(1, sizeof *writer);
    if (!writer || !(writer->path = strdup(path)))
        return QP_FAIL_MEMORY(error);
    writer->options = options;
    QP_TRY_IN(qp_draft_open(&writer->main, path, options.keep_existing, error), error, QP_PATH,
              path);
    *out = writer;
    writer = NULL;
    return QP_OK;
}

qp_status qp_writer_check_open(const qp_writer *writer, qp_error *error) {
    if (writer->closed)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "the writer was committed, or a write has failed");
    if (writer->main.output.owner != getpid())
        return QP_FAIL(error, QP_ERROR_ARGUMENT,
                       "the writer belongs to the process that opened it");
    errno = 0;
    return QP_OK;
}

qp_status qp_writer_begin_entry(qp_writer *writer, qp_section section, const qp_entry *entry,
                                uint64_t digest, qp_record **out, qp_error *error) {
    QP_TRY(qp_writer_check_open(writer, error));
    qp_status status = qp_index_add(&writer->main.index, section, entry, out, error);
    writer->closed = status != QP_ERROR_ARGUMENT;
    if (status == QP_OK)
        (*out)->digest = digest;
    return status;
}

qp_status qp_writer_end_entry(qp_writer *writer, qp_section section, const char *name,
                              qp_status status, qp_error *error) {
    QP_TRY_IN(status, error, QP_PATH ": %s " QP_NAME, writer->path, qp_section_words[section],
              name);
    writer->closed = false;
    return QP_OK;
}

static qp_status write_plan(qp_writer *writer, qp_record *record, const qp_node_plan *plan,
                            qp_error *error) {
    record->digest = plan->digest;
    return writer->options.max_shard_size
               ? qp_shards_add_tensor(writer, record, plan, error)
               : qp_draft_write_tensor(&writer->main, record, plan, error);
}

static qp_status add_node(qp_writer *writer, const char *name, const qp_tensor *tensor,
                          qp_feed *feed, qp_error *error) {
    if (!tensor && !feed)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "the tensor is NULL");
    const qp_shape *shape = tensor ? &tensor->shape : &feed->shape;
    qp_code_type type = tensor ? tensor->planes.type : (qp_code_type){0};
    qp_entry entry = {
        name,        type.bits,   type.is_signed, tensor ? tensor->source_dtype : feed->dtype,
        shape->ndim, shape->dims, shape->size,    NULL};
    qp_record *record;
    QP_TRY(qp_writer_begin_entry(writer, QP_TENSORS, &entry, 0, &record, error));
    QP_SCOPED(qp_node_plan_drop) qp_node_plan *plan = NULL;
    QP_TRY(qp_node_plan_new(tensor, feed, &writer->options, &plan, error));
    return write_plan(writer, record, plan, error);
}

qp_status qp_writer_add_tensor(qp_writer *writer, const char *name, const qp_tensor *tensor,
                               qp_error *error) {
    QP_TEMPORARY(on_host);
    qp_status status = tensor ? qp_tensor_to(tensor, NULL, &on_host, error) : QP_OK;
    return qp_writer_end_entry(
        writer, QP_TENSORS, name,
        status == QP_OK ? add_node(writer, name, on_host, NULL, error) : status, error);
}

qp_status qp_writer_add_feed(qp_writer *writer, const char *name, qp_feed *feed, qp_error *error) {
    return qp_writer_end_entry(writer, QP_TENSORS, name, add_node(writer, name, NULL, feed, error),
                               error);
}

qp_status qp_writer_add_array(qp_writer *writer, const char *name, const qp_array *array,
                              qp_error *error) {
    QP_SCOPED(qp_array_feed_drop) qp_array_feed values;
    qp_status status = qp_array_feed_init(&values, array, error);
    return status == QP_OK ? qp_writer_add_feed(writer, name, &values.feed, error)
                           : qp_writer_end_entry(writer, QP_TENSORS, name, status, error);
}

static qp_status copy_bytes(qp_writer *writer, const char *name, const qp_file *file,
                            const qp_entry *entry, qp_error *error) {
    QP_SCOPED(qp_drop_memory) void *bytes = qp_allocate(entry->size);
    if (!bytes)
        return QP_FAIL_MEMORY(error);
    QP_TRY(qp_file_read(file, entry, NULL, bytes, entry->size, error));
    return qp_writer_add_bytes(writer, qp_record_of(entry)->section, name, bytes, entry->size,
                               error);
}

qp_status qp_writer_copy_as(qp_writer *writer, const char *name, const qp_file *file,
                            const qp_entry *entry, int max_bits, qp_error *error) {
    if (qp_record_of(entry)->section != QP_TENSORS)
        return copy_bytes(writer, name, file, entry, error);
    QP_OPEN_TENSOR(tensor);
    QP_SCOPED(qp_node_plan_drop) qp_node_plan *plan = NULL;
    int skipped;
    QP_TRY(qp_blame_entry(qp_tensor_open(file, entry, &tensor, error), file, entry, error));
    QP_TRY(qp_blame_entry(qp_node_planes_over(tensor.stored, max_bits, &skipped, error), file,
                          entry, error));
    QP_TRY(qp_node_plan_copy(tensor.stored, skipped, &writer->options, &plan, error));
    qp_entry copy = *entry;
    copy.name = name;
    copy.bits -= skipped;
    copy.tied_to = NULL;
    qp_record *record;
    qp_status status = qp_writer_begin_entry(writer, QP_TENSORS, &copy, 0, &record, error);
    if (status == QP_OK)
        status = write_plan(writer, record, plan, error);
    return status == QP_ERROR_FORMAT ? qp_blame_entry(status, file, entry, error)
                                     : qp_writer_end_entry(writer, QP_TENSORS, name, status, error);
}

qp_status qp_writer_add_copy(qp_writer *writer, const qp_file *file, const qp_entry *entry,
                             int max_bits, qp_error *error) {
    return qp_writer_copy_as(writer, entry->name, file, entry, max_bits, error);
}

static qp_status add_tie(qp_writer *writer, const char *name, const char *target_name,
                         qp_error *error) {
    const qp_record *target = qp_index_find(&writer->main.index, QP_TENSORS, target_name);
    if (!target)
        return QP_FAIL(error, QP_ERROR_NOT_FOUND, "no tensor " QP_NAME " to tie it to",
                       target_name);
    qp_entry entry = target->entry;
    entry.name = name;
    entry.tied_to = &qp_first_name(&target->entry)->entry;
    qp_record *record;
    QP_TRY(qp_writer_begin_entry(writer, QP_TENSORS, &entry, target->digest, &record, error));
    return writer->options.max_shard_size ? QP_OK
                                          : qp_draft_link(&writer->main, record, target, error);
}

qp_status qp_writer_add_tie(qp_writer *writer, const char *name, const char *target,
                            qp_error *error) {
    if (writer->old)
        QP_TRY(qp_update_keep(writer, QP_TENSORS, target, error));
    return qp_writer_end_entry(writer, QP_TENSORS, name, add_tie(writer, name, target, error),
                               error);
}

static qp_status add_bytes(qp_writer *writer, qp_section section, const char *name,
                           const void *bytes, int64_t nbytes, qp_error *error) {
    if (section == QP_METADATA && !qp_is_utf8(bytes, nbytes))
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "the text is not UTF-8");
    qp_entry entry = {.name = name, .dtype = QP_UINT8, .ndim = 1, .shape = &nbytes, .size = nbytes};
    qp_record *record;
    QP_TRY(
        qp_writer_begin_entry(writer, section, &entry, qp_checksum(bytes, nbytes), &record, error));
    return qp_draft_write_bytes(&writer->main, record, bytes, &writer->options, error);
}

qp_status qp_writer_add_bytes(qp_writer *writer, qp_section section, const char *name,
                              const void *bytes, size_t nbytes, qp_error *error) {
    if (section != QP_METADATA && section != QP_FILES)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "bytes go in QP_METADATA or QP_FILES");
    qp_status status =
        add_bytes(writer, section, name, nbytes ? bytes : "", (int64_t)nbytes, error);
    return qp_writer_end_entry(writer, section, name, status, error);
}

void qp_writer_spoil(qp_writer *writer) {
    writer->closed = true;
}

static qp_status finish(qp_writer *writer, qp_error *error) {
    QP_TRY(qp_shards_finish(writer, error));
    QP_TRY(qp_draft_finish(&writer->main, error));
    QP_TRY(qp_check_cancelled(&writer->options, error));
    return qp_shards_publish(writer, error);
}

qp_status qp_writer_commit(qp_writer *writer, qp_error *error) {
    QP_TRY_IN(qp_writer_check_open(writer, error), error, QP_PATH, writer->path);
    qp_status status = writer->old ? qp_update_finish(writer, error) : QP_OK;
    writer->closed = true;
    QP_TRY(status);
    QP_TRY_IN(finish(writer, error), error, QP_PATH, writer->path);
    return QP_OK;
}

void qp_writer_free(qp_writer *writer) {
    if (!writer)
        return;
    for (size_t i = 0; i < writer->finished.size / sizeof(qp_new_file); i++)
        qp_new_file_drop((qp_new_file *)writer->finished.bytes + i);
    qp_buffer_drop(&writer->finished);
    qp_draft_drop(&writer->shard);
    qp_draft_drop(&writer->main);
    qp_file_free(writer->old);
    for (qp_section section = 0; section < QP_SHARDS; section++)
        free(writer->removed[section]);
    free(writer->path);
    free(writer);
}
