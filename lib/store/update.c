/* Changing a file: a new one gets the changes, and then the rest of the old. */
#include "store/reader.h"
#include "store/writer.h"

#include <errno.h>
#include <sys/stat.h>

static qp_status attach(qp_writer *writer, qp_error *error) {
    const qp_file *old = writer->old;
    for (qp_section section = 0; section < QP_SHARDS; section++)
        if (!(writer->removed[section] = calloc(qp_file_count(old, section) + 1, sizeof(bool))))
            return QP_FAIL_MEMORY(error);
    /* A set stays a set, with shards up to the size of its largest. */
    int64_t largest = 0;
    struct stat about;
    for (size_t i = 0; i < qp_file_count(old, QP_SHARDS); i++)
        largest = qp_max(largest, stat(old->shards[i].path, &about) == 0 ? about.st_size : 1);
    if (!writer->options.max_shard_size)
        writer->options.max_shard_size = largest;
    return QP_OK;
}

qp_status qp_writer_update(const char *path, const qp_writer_options *options, qp_writer **out,
                           qp_error *error) {
    QP_SCOPED(qp_file_drop) qp_file *old = NULL;
    qp_writer *writer;
    QP_TRY(qp_file_open(path, &old, error));
    QP_TRY(qp_writer_open(path, options, &writer, error));
    writer->old = old;
    old = NULL;
    qp_status status = attach(writer, error);
    if (status == QP_OK)
        *out = writer;
    else
        qp_writer_free(writer);
    return status;
}

qp_status qp_writer_remove(qp_writer *writer, qp_section section, const char *name,
                           qp_error *error) {
    QP_TRY_IN(qp_writer_check_open(writer, error), error, QP_PATH, writer->path);
    if (!writer->old || section == QP_SHARDS)
        return QP_FAIL(error, QP_ERROR_ARGUMENT,
                       "only an update removes, and only tensors, metadata and files");
    const qp_entry *entry;
    QP_TRY(qp_file_find(writer->old, section, name, &entry, error));
    if (qp_index_find(&writer->main.index, section, name))
        return QP_FAIL(error, QP_ERROR_ARGUMENT,
                       QP_PATH ": " QP_NAME " was added or tied to, and cannot be removed",
                       writer->path, name);
    writer->removed[section][qp_record_of(entry)->position] = true;
    return QP_OK;
}

static bool is_settled(const qp_writer *writer, const qp_record *old) {
    return writer->removed[old->section][old->position] ||
           qp_index_find(&writer->main.index, old->section, old->entry.name);
}

/* Until the end, an old first name's rank is the position of the new one that has its data. */
static qp_status keep_record(qp_writer *writer, const qp_record *old, bool stays_in_shard,
                             qp_error *error) {
    const char *name = old->entry.name;
    if (old->section != QP_TENSORS)
        return qp_writer_copy_as(writer, name, writer->old, &old->entry, 0, error);
    qp_record *first =
        qp_index_at(&writer->old->index, QP_TENSORS, qp_first_name(&old->entry)->position);
    const qp_record *heir = qp_index_at(&writer->main.index, QP_TENSORS, first->rank);
    if (heir)
        return qp_writer_add_tie(writer, name, heir->entry.name, error);
    size_t position = qp_index_count(&writer->main.index, QP_TENSORS);
    QP_TRY(stays_in_shard ? qp_shards_list_tensor(writer, old, error)
                          : qp_writer_copy_as(writer, name, writer->old, &old->entry, 0, error));
    first->rank = position;
    return QP_OK;
}

qp_status qp_update_keep(qp_writer *writer, qp_section section, const char *name, qp_error *error) {
    const qp_record *old = qp_index_find(&writer->old->index, section, name);
    return old && !is_settled(writer, old) ? keep_record(writer, old, false, error) : QP_OK;
}

/* A shard stays if it keeps every tensor, and lies where the new index will. */
static qp_status keep_shards(qp_writer *writer, bool *stays, qp_error *error) {
    const qp_file *old = writer->old;
    for (size_t i = 0; i < qp_file_count(old, QP_SHARDS); i++) {
        QP_SCOPED(qp_drop_memory) char *beside = NULL;
        QP_TRY(qp_join_path(writer->main.output.folder, qp_file_entry(old, QP_SHARDS, i)->name,
                            &beside, error));
        stays[i] = qp_is_same_file(beside, old->shards[i].path);
    }
    for (size_t i = 0; i < qp_file_count(old, QP_TENSORS); i++) {
        const qp_record *tensor = qp_index_at(&old->index, QP_TENSORS, i);
        if (tensor->shard && (is_settled(writer, tensor) || tensor->rank != SIZE_MAX))
            stays[tensor->shard->position] = false;
    }
    for (size_t i = 0; i < qp_file_count(old, QP_SHARDS); i++) {
        const qp_record *shard = qp_index_at(&old->index, QP_SHARDS, i);
        qp_record *listed;
        if (!stays[i])
            continue;
        QP_TRY(qp_index_add(&writer->main.index, QP_SHARDS, &shard->entry, &listed, error));
        listed->digest = shard->digest;
    }
    return QP_OK;
}

qp_status qp_update_finish(qp_writer *writer, qp_error *error) {
    const qp_file *old = writer->old;
    QP_SCOPED(qp_drop_memory)
    bool *stays = calloc(qp_file_count(old, QP_SHARDS) + 1, sizeof *stays);
    if (!stays)
        return QP_FAIL_MEMORY(error);
    QP_TRY(keep_shards(writer, stays, error));
    for (qp_section section = 0; section < QP_SHARDS; section++)
        for (size_t i = 0; i < qp_file_count(old, section); i++) {
            const qp_record *record = qp_index_at(&old->index, section, i);
            QP_TRY(qp_check_cancelled(&writer->options, error));
            if (!is_settled(writer, record))
                QP_TRY(keep_record(writer, record, record->shard && stays[record->shard->position],
                                   error));
            qp_record *kept = qp_index_find(&writer->main.index, section, record->entry.name);
            if (kept)
                kept->rank = i;
        }
    qp_index_sort(&writer->main.index);
    return QP_OK;
}

qp_status qp_update_check_unchanged(const qp_writer *writer, qp_error *error) {
    if (qp_file_is_replaced(writer->old, writer->main.output.target))
        return QP_FAIL_SYSTEM(error, EBUSY, "another program replaced it during the update");
    return QP_OK;
}
