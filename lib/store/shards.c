/* Writing shards, and replacing one set of files with another.
 *
 * A shard's name holds its digest, so a new one never takes the name of a different old one. The
 * old set is then whole until the index is renamed over its own, and the new set from that moment.
 */
#include "core/text.h"
#include "store/reader.h"
#include "store/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <unistd.h>

enum { LOCK_TRIES = 2000, LOCK_PAUSE_MICROSECONDS = 5000 };

static const char extension[] = ".h5";

/* The main file's name without its extension, which each shard's begins with. */
static const char *stem_of(const qp_writer *writer, int *length) {
    const char *name = qp_last_part(writer->main.output.target, '/');
    *length = (int)(strlen(name) - (qp_ends_with(name, extension) ? strlen(extension) : 0));
    return name;
}

/* Takes over a synced file. */
static qp_status queue_shard(qp_writer *writer, qp_new_file *file, int64_t tensors, uint64_t digest,
                             qp_error *error) {
    QP_SCOPED(qp_buffer_drop) qp_buffer name = {0};
    int length;
    const char *stem = stem_of(writer, &length);
    qp_buffer_print(&name, "%.*s-%05zu-%s%s", length, stem,
                    qp_index_count(&writer->main.index, QP_SHARDS) + 1,
                    qp_digest_format(digest).text, extension);
    if (name.failed)
        return QP_FAIL_MEMORY(error);
    qp_entry entry = {
        .name = name.bytes, .dtype = QP_UINT8, .ndim = 1, .shape = &tensors, .size = tensors};
    qp_record *record;
    QP_TRY_IN(qp_index_add(&writer->main.index, QP_SHARDS, &entry, &record, error), error,
              "shard " QP_NAME, name.bytes);
    record->digest = digest;
    free(file->target);
    file->target = NULL;
    QP_TRY(qp_join_path(file->folder, name.bytes, &file->target, error));
    qp_buffer_append(&writer->finished, file, sizeof *file);
    if (writer->finished.failed)
        return QP_FAIL_MEMORY(error);
    *file = (qp_new_file){0};
    return QP_OK;
}

qp_status qp_shards_finish(qp_writer *writer, qp_error *error) {
    qp_draft *shard = &writer->shard;
    if (!shard->output.temporary)
        return QP_OK;
    QP_TRY(qp_draft_finish(shard, error));
    QP_TRY(queue_shard(writer, &shard->output, (int64_t)qp_index_count(&shard->index, QP_TENSORS),
                       shard->digest, error));
    qp_draft_drop(shard);
    writer->shard_bytes = 0;
    return QP_OK;
}

qp_status qp_shards_add_tensor(qp_writer *writer, const qp_record *record, const qp_node_plan *plan,
                               qp_error *error) {
    int64_t nbytes = qp_node_plan_bytes(plan, record->link);
    if (writer->shard_bytes + nbytes > writer->options.max_shard_size)
        QP_TRY(qp_shards_finish(writer, error));
    if (!writer->shard.output.temporary)
        QP_TRY(qp_draft_open(&writer->shard, writer->main.output.target, false, error));
    writer->shard_bytes += nbytes;
    qp_record *own;
    QP_TRY(qp_index_add(&writer->shard.index, QP_TENSORS, &record->entry, &own, error));
    own->digest = record->digest;
    return qp_draft_write_tensor(&writer->shard, own, plan, error);
}

qp_status qp_shards_list_tensor(qp_writer *writer, const qp_record *tensor, qp_error *error) {
    qp_record *record;
    qp_status status =
        qp_writer_begin_entry(writer, QP_TENSORS, &tensor->entry, tensor->digest, &record, error);
    return qp_writer_end_entry(writer, QP_TENSORS, tensor->entry.name, status, error);
}

static qp_status check_shard(const qp_writer *writer, const qp_file *file, qp_error *error) {
    if (!writer->options.max_shard_size)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "the writer has no max_shard_size");
    bool suits = !qp_file_count(file, QP_METADATA) && !qp_file_count(file, QP_FILES) &&
                 !qp_file_count(file, QP_SHARDS);
    for (size_t i = 0; i < qp_file_count(file, QP_TENSORS); i++)
        suits &= !qp_file_entry(file, QP_TENSORS, i)->tied_to;
    return suits ? QP_OK
                 : QP_FAIL(error, QP_ERROR_ARGUMENT, "a shard holds only tensors, with no ties");
}

static qp_status take_shard(qp_writer *writer, const qp_file *file, qp_error *error) {
    QP_TRY(qp_shards_finish(writer, error));
    QP_SCOPED(qp_new_file_drop) qp_new_file taken = {.descriptor = -1, .owner = getpid()};
    if (!(taken.folder = strdup(writer->main.output.folder)) ||
        !(taken.temporary = realpath(file->path, NULL)))
        return QP_FAIL_SYSTEM(error, errno, "cannot resolve the path");
    size_t count = qp_file_count(file, QP_TENSORS);
    QP_TRY(queue_shard(writer, &taken, (int64_t)count, file->digest, error));
    for (size_t i = 0; i < count; i++)
        QP_TRY(qp_shards_list_tensor(writer, qp_index_at(&file->index, QP_TENSORS, i), error));
    return QP_OK;
}

qp_status qp_writer_add_shard(qp_writer *writer, const char *path, qp_error *error) {
    QP_SCOPED(qp_file_drop) qp_file *file = NULL;
    QP_TRY_IN(qp_writer_check_open(writer, error), error, QP_PATH, writer->path);
    QP_TRY_IN(qp_file_open_alone(path, &file, error), error, QP_PATH, path);
    QP_TRY_IN(check_shard(writer, file, error), error, QP_PATH, path);
    qp_status status = take_shard(writer, file, error);
    writer->closed = status != QP_OK;
    return status;
}

/* Keeps two commits in one folder from removing each other's shards. Some file systems have no
 * locks, and another program may hold this one for long, so it goes on without in the end. */
static int lock_folder(const char *folder) {
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (int i = 0;
         i < LOCK_TRIES && flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; i++)
        usleep(LOCK_PAUSE_MICROSECONDS);
    return descriptor;
}

/* A forked child may share the descriptor, so closing it is not enough. */
static void unlock_folder(const int *descriptor) {
    flock(*descriptor, LOCK_UN);
    qp_close_descriptor(descriptor);
}

/* Leaves `*out` NULL unless the file to be replaced has shards. */
static qp_status open_old_set(const qp_writer *writer, qp_file **out, qp_error *error) {
    qp_file_free(*out);
    *out = NULL;
    if (qp_file_open_alone(writer->main.output.target, out, NULL) == QP_ERROR_MEMORY)
        return QP_FAIL_MEMORY(error);
    if (*out && !qp_file_count(*out, QP_SHARDS)) {
        qp_file_free(*out);
        *out = NULL;
    }
    return QP_OK;
}

/* An index that was renamed or copied does not own the shards that it lists. */
static void remove_old_shards(const qp_writer *writer, const qp_file *old, int folder) {
    int length;
    const char *stem = stem_of(writer, &length);
    for (size_t i = 0; old && i < qp_file_count(old, QP_SHARDS); i++) {
        const char *name = qp_file_entry(old, QP_SHARDS, i)->name;
        if (strncmp(name, stem, length) == 0 &&
            fnmatch("-+([0-9])-+([0-9a-f]).h5", name + length, FNM_EXTMATCH) == 0 &&
            !qp_index_find(&writer->main.index, QP_SHARDS, name))
            unlinkat(folder, name, 0);
    }
}

/* After a failure, the shards that it brought go again. */
static qp_status rename_all(qp_writer *writer, qp_error *error) {
    qp_new_file *shards = (qp_new_file *)writer->finished.bytes;
    size_t count = writer->finished.size / sizeof *shards, tried = 0;
    QP_SCOPED(qp_drop_memory) bool *is_new = calloc(count + 1, sizeof *is_new);
    qp_status status = is_new ? QP_OK : QP_FAIL_MEMORY(error);
    for (; status == QP_OK && tried < count; tried++) {
        is_new[tried] = access(shards[tried].target, F_OK) != 0;
        status = qp_new_file_commit(&shards[tried], error);
    }
    if (status == QP_OK)
        status = qp_new_file_commit(&writer->main.output, error);
    while (status != QP_OK && tried--)
        if (is_new[tried])
            unlink(shards[tried].target);
    return status;
}

qp_status qp_shards_publish(qp_writer *writer, qp_error *error) {
    QP_SCOPED(qp_file_drop) qp_file *old = NULL;
    QP_TRY(open_old_set(writer, &old, error));
    if (!old && !writer->old && !writer->finished.size)
        return qp_new_file_commit(&writer->main.output, error);
    QP_SCOPED(unlock_folder) int folder = lock_folder(writer->main.output.folder);
    QP_TRY(open_old_set(writer, &old, error));
    if (writer->old)
        QP_TRY(qp_update_check_unchanged(writer, error));
    QP_TRY(rename_all(writer, error));
    remove_old_shards(writer, old, folder);
    return QP_OK;
}
