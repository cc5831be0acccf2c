/* Writes a file's decoded tensors, and its companion files, for other programs. */
#include <qplanes/convert.h>

#include "convert/progress.h"
#include "convert/sink.h"
#include "core/dtype.h"
#include "core/io.h"
#include "core/tensor.h"
#include "core/text.h"
#include "store/store.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static const char weights_name[] = "model.safetensors";

typedef struct {
    const qp_file *file;
    qp_export_options options;
    qp_meter meter;
    qp_buffer outputs; /* of qp_new_file; none is put in place before all are written */
    qp_buffer folders; /* of char *: those made here, to be removed after a failure */
} export_job;

static qp_new_file *output_at(const export_job *job, size_t position) {
    return (qp_new_file *)job->outputs.bytes + position;
}

static size_t output_count(const export_job *job) {
    return job->outputs.size / sizeof(qp_new_file);
}

/* The one being written. */
static qp_new_file *last_output(const export_job *job) {
    return output_at(job, output_count(job) - 1);
}

static void drop_job(export_job *job) {
    for (size_t i = 0; i < output_count(job); i++)
        qp_new_file_drop(output_at(job, i));
    /* After a success they are not empty, and stay. */
    for (size_t i = job->folders.size / sizeof(char *); i--;) {
        char *folder = ((char **)job->folders.bytes)[i];
        rmdir(folder);
        free(folder);
    }
    qp_buffer_drop(&job->outputs);
    qp_buffer_drop(&job->folders);
}

static qp_status open_output(export_job *job, const char *path, qp_error *error) {
    if (qp_file_reads(job->file, path))
        return QP_FAIL(error, QP_ERROR_ARGUMENT, QP_PATH ": the output is the input", path);
    qp_buffer_append(&job->outputs, &(qp_new_file){0}, sizeof(qp_new_file));
    if (job->outputs.failed)
        return QP_FAIL_MEMORY(error);
    QP_TRY_IN(qp_new_file_open(last_output(job), path, job->options.keep_existing, error), error,
              QP_PATH, path);
    return QP_OK;
}

static qp_status make_folder(export_job *job, const char *path, size_t length, qp_error *error) {
    QP_SCOPED(qp_drop_memory) char *folder = strndup(path, length);
    if (!folder)
        return QP_FAIL_MEMORY(error);
    if (mkdir(folder, 0777) != 0)
        return errno == EEXIST ? QP_OK
                               : QP_FAIL_SYSTEM(error, errno, QP_PATH ": cannot create", folder);
    qp_buffer_append(&job->folders, &folder, sizeof folder);
    if (job->folders.failed)
        return QP_FAIL_MEMORY(error);
    folder = NULL;
    return QP_OK;
}

static qp_status open_in_folder(export_job *job, const char *folder, const char *name,
                                qp_error *error) {
    QP_SCOPED(qp_buffer_drop) qp_buffer path = {0};
    qp_buffer_print(&path, "%s/%s", folder, name);
    if (path.failed)
        return QP_FAIL_MEMORY(error);
    for (size_t at = strlen(folder); at < path.size; at += 1 + strcspn(path.bytes + at + 1, "/"))
        QP_TRY(make_folder(job, path.bytes, at, error));
    /* Hub caches are folders of links to files that other snapshots share. */
    struct stat about;
    if (lstat(path.bytes, &about) == 0 && S_ISLNK(about.st_mode))
        return QP_FAIL(error, QP_ERROR_ARGUMENT,
                       QP_PATH ": is a link to a file elsewhere; export to another folder",
                       path.bytes);
    return open_output(job, path.bytes, error);
}

static qp_status read_plain(const qp_file *file, const qp_entry *entry, void **out, int64_t *nbytes,
                            qp_error *error) {
    *nbytes = entry->size * (int64_t)qp_dtype_size(entry->dtype);
    *out = qp_allocate(*nbytes);
    return *out ? qp_file_read(file, entry, NULL, *out, *nbytes, error) : QP_FAIL_MEMORY(error);
}

static qp_status write_out(const export_job *job, int64_t offset, const void *bytes, int64_t nbytes,
                           qp_error *error) {
    const qp_new_file *output = last_output(job);
    QP_TRY_IN(qp_write_at(output->descriptor, offset, bytes, nbytes, error), error, QP_PATH,
              output->target);
    return QP_OK;
}

static qp_status copy_companion(const export_job *job, const qp_entry *entry, qp_error *error) {
    QP_SCOPED(qp_drop_memory) void *bytes = NULL;
    int64_t nbytes;
    QP_TRY(read_plain(job->file, entry, &bytes, &nbytes, error));
    QP_TRY(write_out(job, 0, bytes, nbytes, error));
    QP_TRY_IN(qp_new_file_sync(last_output(job), error), error, QP_PATH, last_output(job)->target);
    return QP_OK;
}

static qp_status encode_blocks(const export_job *job, const qp_sink_tensor *target,
                               qp_cursor *cursor, int64_t first, int64_t count, void *out,
                               qp_error *error) {
    const qp_tensor *window;
    QP_TRY(qp_cursor_window(cursor, first, &window, error));
    QP_TRY_IN(qp_blocks_write(target->blocks, window, first, count, out, error), error,
              QP_PATH ": cannot export to GGUF: tensor " QP_NAME, qp_file_path(job->file),
              target->entry->name);
    return QP_OK;
}

static int64_t bytes_of(const qp_sink_tensor *target, int64_t count) {
    return target->blocks ? qp_blocks_nbytes(target->blocks, count)
                          : count * (int64_t)qp_dtype_size(target->dtype);
}

static qp_status write_tensor(export_job *job, const qp_sink_tensor *target, qp_error *error) {
    const qp_entry *entry = target->entry;
    QP_SCOPED(qp_cursor_drop) qp_cursor *cursor = NULL;
    QP_TRY(qp_cursor_open(job->file, entry, job->options.max_bits, &cursor, error));
    QP_SCOPED(qp_drop_memory)
    void *bytes = qp_allocate(bytes_of(target, qp_min(entry->size, QP_CURSOR_STEP)));
    if (!bytes)
        return QP_FAIL_MEMORY(error);
    for (int64_t first = 0; first < entry->size; first += QP_CURSOR_STEP) {
        int64_t count = qp_min(QP_CURSOR_STEP, entry->size - first);
        QP_TRY(qp_meter_report(&job->meter, entry->name, (double)first, error));
        QP_TRY(target->blocks ? encode_blocks(job, target, cursor, first, count, bytes, error)
                              : qp_cursor_read(cursor, first, count, target->dtype, bytes, error));
        QP_TRY(write_out(job, target->offset + bytes_of(target, first), bytes,
                         bytes_of(target, count), error));
    }
    job->meter.done += (double)entry->size;
    return qp_meter_report(&job->meter, entry->name, 0, error);
}

static qp_status read_metadata(const qp_file *file, json_t *metadata, qp_error *error) {
    for (size_t i = 0; i < qp_file_count(file, QP_METADATA); i++) {
        const qp_entry *entry = qp_file_entry(file, QP_METADATA, i);
        QP_SCOPED(qp_drop_memory) void *text = NULL;
        int64_t length;
        QP_TRY(read_plain(file, entry, &text, &length, error));
        if (json_object_set_new(metadata, entry->name, json_stringn(text, length)) != 0)
            return QP_FAIL(error, QP_ERROR_FORMAT, QP_PATH ": metadata " QP_NAME " is not UTF-8",
                           qp_file_path(file), entry->name);
    }
    return QP_OK;
}

static qp_status list_tensors(export_job *job, qp_sink_tensor *tensors, qp_error *error) {
    for (size_t i = 0; i < qp_file_count(job->file, QP_TENSORS); i++) {
        const qp_entry *entry = qp_file_entry(job->file, QP_TENSORS, i);
        qp_details details = {.size = sizeof details, .value_dtype = entry->dtype};
        if (entry->bits)
            QP_TRY(qp_file_details(job->file, entry, &details, error));
        bool chosen = entry->bits && job->options.dtype && qp_dtype_is_float(details.value_dtype);
        tensors[i] =
            (qp_sink_tensor){entry, chosen ? job->options.dtype : details.value_dtype, 0, NULL};
    }
    return QP_OK;
}

typedef enum { SAFETENSORS, FOR_TRANSFORMERS, GGUF } weight_format;

static qp_status lay_out_gguf(export_job *job, qp_sink_tensor *tensors, json_t *metadata,
                              qp_buffer *header, qp_error *error) {
    if (job->options.dtype || job->options.max_bits)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "its tensors keep their types and widths");
    int64_t size;
    QP_TRY(qp_lay_out_gguf(job->file, tensors, metadata, header, &size, error));
    /* The padding is zeros. */
    return ftruncate(last_output(job)->descriptor, size) == 0
               ? QP_OK
               : QP_FAIL_SYSTEM(error, errno, QP_PATH ": cannot write", last_output(job)->target);
}

static qp_status write_weights(export_job *job, weight_format format, qp_error *error) {
    size_t count = qp_file_count(job->file, QP_TENSORS);
    QP_SCOPED(qp_drop_memory) qp_sink_tensor *tensors = qp_allocate(count * sizeof *tensors);
    /* transformers wants a format in the metadata. */
    json_auto_t *metadata =
        format == FOR_TRANSFORMERS ? json_pack("{s:s}", "format", "pt") : json_object();
    if (!tensors || !metadata)
        return QP_FAIL_MEMORY(error);
    QP_TRY(read_metadata(job->file, metadata, error));
    QP_SCOPED(qp_buffer_drop) qp_buffer header = {0};
    if (format == GGUF) {
        QP_TRY_IN(lay_out_gguf(job, tensors, metadata, &header, error), error,
                  QP_PATH ": cannot export to GGUF", qp_file_path(job->file));
    } else {
        QP_TRY(list_tensors(job, tensors, error));
        QP_TRY_IN(qp_lay_out_safetensors(tensors, count, metadata, &header, error), error, QP_PATH,
                  qp_file_path(job->file));
    }
    QP_TRY(write_out(job, 0, header.bytes, (int64_t)header.size, error));
    for (size_t i = 0; i < count; i++)
        job->meter.total += (double)tensors[i].entry->size;
    for (size_t i = 0; i < count; i++)
        QP_TRY(write_tensor(job, &tensors[i], error));
    return QP_OK;
}

static qp_status write_folder(export_job *job, const char *folder, qp_error *error) {
    static const char *const other_formats[] = {".npz", ".npy", ".bin", ".pt", ".pth", ".h5"};
    for (size_t i = 0; i < QP_COUNT(other_formats); i++)
        if (qp_ends_with(folder, other_formats[i]))
            return QP_FAIL(error, QP_ERROR_ARGUMENT,
                           QP_PATH
                           ": cannot export to %s; name a .safetensors or .gguf file, or a folder",
                           folder, other_formats[i]);
    for (size_t i = 0; i < qp_file_count(job->file, QP_FILES); i++) {
        const qp_entry *entry = qp_file_entry(job->file, QP_FILES, i);
        if (strcmp(entry->name, weights_name) == 0)
            return QP_FAIL(error, QP_ERROR_ARGUMENT,
                           QP_PATH ": its companion file %s would collide with the weights",
                           qp_file_path(job->file), weights_name);
        QP_TRY(open_in_folder(job, folder, entry->name, error));
        QP_TRY(copy_companion(job, entry, error));
    }
    QP_TRY(open_in_folder(job, folder, weights_name, error));
    return write_weights(job, FOR_TRANSFORMERS, error);
}

qp_status qp_export(const qp_file *file, const char *path, const qp_export_options *options,
                    qp_error *error) {
    QP_SCOPED(drop_job) export_job job = {.file = file};
    QP_TRY(qp_read_options(&job.options, sizeof job.options, options, error));
    job.meter.progress = job.options.progress;
    if (job.options.dtype && !qp_dtype_is_wide_float(job.options.dtype))
        return QP_FAIL(error, QP_ERROR_TYPE, "cannot decode to %s",
                       qp_dtype_label(job.options.dtype));
    bool is_gguf = qp_ends_with(path, ".gguf");
    if (is_gguf || qp_ends_with(path, ".safetensors")) {
        QP_TRY(open_output(&job, path, error));
        QP_TRY(write_weights(&job, is_gguf ? GGUF : SAFETENSORS, error));
    } else {
        QP_TRY(write_folder(&job, path, error));
    }
    /* The weights go first: if their sync fails on a full disk, nothing has changed. */
    for (size_t i = output_count(&job); i--;)
        QP_TRY_IN(qp_new_file_commit(output_at(&job, i), error), error, QP_PATH,
                  output_at(&job, i)->target);
    return QP_OK;
}
