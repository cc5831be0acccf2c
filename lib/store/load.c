/* Reading an entry, or a part of one. */
#include "core/backend.h"
#include "store/checksum.h"
#include "store/reader.h"

#include <qplanes/arrange.h>

#include <inttypes.h>

/* A part of an open tensor. Entries are those of its first axis. */
typedef struct {
    qp_open_tensor tensor;
    qp_reading how;
    qp_range ranges[QP_MAX_RANK];
    qp_shape shape;
    qp_interval entries;
    int64_t entry_size; /* as stored */
    bool is_run;        /* it takes whole entries */
} load_job;

static void drop_job(load_job *job) {
    qp_tensor_close(&job->tensor);
}

static qp_status read_part(const qp_load_options *options, const qp_shape *whole, load_job *job,
                           qp_error *error) {
    if (options->part_axes < 0 || options->part_axes > whole->ndim)
        return QP_FAIL(error, QP_ERROR_INDEX, "it has %d axes, and the part %d", whole->ndim,
                       options->part_axes);
    job->shape = *whole;
    job->is_run = true;
    for (int axis = 0; axis < whole->ndim; axis++) {
        qp_interval own =
            axis < options->part_axes ? options->part[axis] : (qp_interval){0, whole->dims[axis]};
        if (own.start < 0 || own.start > own.stop || own.stop > whole->dims[axis])
            return QP_FAIL(error, QP_ERROR_INDEX,
                           "%" PRId64 ":%" PRId64 " is out of range for axis %d of %s", own.start,
                           own.stop, axis, qp_shape_format(whole).text);
        job->ranges[axis] = (qp_range){own.start, own.stop, 1};
        job->shape.dims[axis] = own.stop - own.start;
        job->is_run &= !axis || job->shape.dims[axis] == whole->dims[axis];
    }
    job->shape.size = qp_shape_product(&job->shape, 0, whole->ndim);
    job->entry_size = qp_shape_product(whole, 1, whole->ndim);
    job->entries = !whole->ndim         ? (qp_interval){0, 1}
                   : job->shape.dims[0] ? (qp_interval){job->ranges[0].start, job->ranges[0].stop}
                                        : (qp_interval){0, 0};
    job->ranges[0] = (qp_range){QP_OPEN, QP_OPEN, 1};
    return QP_OK;
}

static qp_status start_job(const qp_file *file, const qp_entry *entry, const qp_load_options *given,
                           bool packed, load_job *job, qp_error *error) {
    *job = (load_job){.is_run = false};
    qp_load_options options;
    QP_TRY(qp_read_options(&options, sizeof options, given, error));
    if (packed != (entry->bits != 0))
        return QP_FAIL(error, QP_ERROR_TYPE, "it is %s",
                       packed ? "not packed; use qp_file_read" : "packed; use qp_file_read_tensor");
    QP_TRY(qp_find_backend(options.device, &job->how.backend, error));
    QP_TRY(qp_tensor_open(file, entry, &job->tensor, error));
    QP_TRY(read_part(&options, &job->tensor.stored->header.shape, job, error));
    job->how.maps = options.map && job->is_run && qp_names_host(options.device);
    return qp_node_planes_over(job->tensor.stored, options.max_bits, &job->how.skipped_planes,
                               error);
}

/* A part that cuts its entries is read some at a time. */
static int64_t entries_per_piece(const load_job *job) {
    return qp_max(qp_node_piece(job->tensor.stored) / qp_max(job->entry_size, 1), 1);
}

static qp_status read_entries(const load_job *job, int64_t start, int64_t stop, qp_tensor **out,
                              qp_error *error) {
    QP_TEMPORARY(window);
    QP_TRY(qp_node_read_window(job->tensor.stored, job->how, start * job->entry_size,
                               (stop - start) * job->entry_size, &window, error));
    if (window->shape.ndim && stop - start < window->shape.dims[0])
        return qp_tensor_slice(window, start, stop, out, error);
    *out = qp_tensor_take(&window);
    return QP_OK;
}

typedef struct {
    qp_tensor **all;
    int64_t count;
} piece_list;

static void drop_pieces(piece_list *pieces) {
    for (int64_t i = 0; pieces->all && i < pieces->count; i++)
        qp_tensor_free(pieces->all[i]);
    free((void *)pieces->all);
}

static qp_status read_cut_entries(const load_job *job, qp_tensor **out, qp_error *error) {
    int64_t step = entries_per_piece(job);
    QP_SCOPED(drop_pieces)
    piece_list pieces = {NULL, qp_max(qp_divide_up(job->shape.dims[0], step), 1)};
    if (!(pieces.all = (qp_tensor **)calloc(pieces.count, sizeof(qp_tensor *))))
        return QP_FAIL_MEMORY(error);
    for (int64_t i = 0, start = job->entries.start; i < pieces.count; i++, start += step) {
        QP_TEMPORARY(entries);
        QP_TRY(read_entries(job, start, qp_min(start + step, job->entries.stop), &entries, error));
        QP_TRY(qp_slice(entries, job->shape.ndim, job->ranges, NULL, &pieces.all[i], error));
    }
    return qp_concatenate((const qp_tensor *const *)pieces.all, pieces.count, 0, NULL, out, error);
}

static qp_status read_tensor(const qp_file *file, const qp_entry *entry,
                             const qp_load_options *options, qp_tensor **out, qp_error *error) {
    QP_SCOPED(drop_job) load_job job;
    QP_TRY(start_job(file, entry, options, true, &job, error));
    return job.is_run ? read_entries(&job, job.entries.start, job.entries.stop, out, error)
                      : read_cut_entries(&job, out, error);
}

qp_status qp_file_read_tensor(const qp_file *file, const qp_entry *entry,
                              const qp_load_options *options, qp_tensor **out, qp_error *error) {
    return qp_blame_entry(read_tensor(file, entry, options, out, error), file, entry, error);
}

static size_t element_size(const load_job *job) {
    return qp_dtype_size(job->tensor.stored->header.source_dtype);
}

static qp_status read_elements(const load_job *job, char *out, qp_error *error) {
    const qp_stored_node *stored = job->tensor.stored;
    if (job->is_run || !job->shape.size)
        return qp_node_read_elements(stored, job->how.backend, job->entries.start * job->entry_size,
                                     job->shape.size, out, error);
    qp_shape piece = job->shape;
    int64_t size = (int64_t)element_size(job), step = qp_min(entries_per_piece(job), piece.dims[0]);
    int64_t strides[QP_MAX_RANK], corner = 0;
    for (int axis = 0; axis < piece.ndim; axis++) {
        strides[axis] = qp_shape_product(&stored->header.shape, axis + 1, piece.ndim) * size;
        corner += axis ? job->ranges[axis].start * strides[axis] : 0;
    }
    QP_SCOPED(qp_drop_memory) char *entries = qp_allocate(step * job->entry_size * size);
    if (!entries)
        return QP_FAIL_MEMORY(error);
    qp_array cut = {entries + corner,
                    stored->header.source_dtype,
                    piece.ndim,
                    piece.dims,
                    strides,
                    false,
                    NULL};
    for (int64_t start = job->entries.start; start < job->entries.stop; start += step) {
        piece.dims[0] = qp_min(step, job->entries.stop - start);
        QP_TRY(qp_node_read_elements(stored, qp_cpu_backend(), start * job->entry_size,
                                     piece.dims[0] * job->entry_size, entries, error));
        QP_TRY(qp_array_copy(&cut, job->how.backend->device, out, error));
        out += qp_shape_product(&piece, 0, piece.ndim) * size;
    }
    return QP_OK;
}

static qp_status read_bytes(const qp_file *file, const qp_record *record, void *out,
                            qp_error *error) {
    int64_t nbytes = record->entry.size;
    qp_dataset_spec spec = qp_vector_spec(QP_UINT8, nbytes, record->section == QP_METADATA);
    QP_SCOPED(qp_dataset_close) qp_dataset dataset = {0};
    QP_TRY(qp_dataset_open(&dataset, &file->container, file->groups[record->section], record->link,
                           &spec, error));
    QP_TRY(qp_dataset_read(&dataset, out, error));
    if (qp_checksum(nbytes ? out : "", nbytes) != record->digest)
        return QP_FAIL_DAMAGED(error, "it fails its checksum");
    return QP_OK;
}

static qp_status check_room(size_t needed, size_t given, qp_error *error) {
    return needed == given ? QP_OK
                           : QP_FAIL(error, QP_ERROR_ARGUMENT,
                                     "it has %zu bytes, and the buffer %zu", needed, given);
}

static qp_status read_plain(const qp_file *file, const qp_entry *entry,
                            const qp_load_options *given, void *out, size_t nbytes,
                            qp_error *error) {
    qp_section section = qp_record_of(entry)->section;
    if (section == QP_METADATA || section == QP_FILES) {
        qp_load_options options;
        QP_TRY(qp_read_options(&options, sizeof options, given, error));
        if (!qp_names_host(options.device) || options.part_axes)
            return QP_FAIL(error, QP_ERROR_ARGUMENT, "it can only be read whole, on the cpu");
        QP_TRY(check_room(entry->size, nbytes, error));
        return read_bytes(file, qp_record_of(entry), out, error);
    }
    QP_SCOPED(drop_job) load_job job;
    QP_TRY(start_job(file, entry, given, false, &job, error));
    QP_TRY(check_room(job.shape.size * element_size(&job), nbytes, error));
    return read_elements(&job, out, error);
}

qp_status qp_file_read(const qp_file *file, const qp_entry *entry, const qp_load_options *options,
                       void *out, size_t nbytes, qp_error *error) {
    return qp_blame_entry(read_plain(file, entry, options, out, nbytes, error), file, entry, error);
}

static qp_status read_array(const qp_file *file, const qp_entry *entry,
                            const qp_load_options *options, qp_memory **out, qp_error *error) {
    QP_SCOPED(drop_job) load_job job;
    QP_TRY(start_job(file, entry, options, false, &job, error));
    QP_SCOPED(qp_storage_drop) qp_storage *storage = NULL;
    if (job.how.maps)
        QP_TRY(qp_node_map_elements(job.tensor.stored, job.entries.start * job.entry_size,
                                    job.shape.size, &storage, error));
    if (!storage) {
        QP_TRY(
            qp_storage_new(job.how.backend, job.shape.size * element_size(&job), &storage, error));
        QP_TRY(read_elements(&job, (char *)storage->bytes, error));
    }
    qp_storage_retain(storage);
    *out = (qp_memory *)storage;
    return QP_OK;
}

qp_status qp_file_read_array(const qp_file *file, const qp_entry *entry,
                             const qp_load_options *options, qp_memory **out, qp_error *error) {
    return qp_blame_entry(read_array(file, entry, options, out, error), file, entry, error);
}

static qp_status verify(const qp_file *file, const qp_entry *entry, qp_error *error) {
    const qp_record *record = qp_record_of(entry);
    if (record->section == QP_SHARDS) {
        QP_SCOPED(qp_file_drop) qp_file *shard = NULL;
        return file->shards[record->position].file ? QP_OK
                                                   : qp_shard_open(file, record, &shard, error);
    }
    if (record->section != QP_TENSORS) {
        QP_SCOPED(qp_drop_memory) void *bytes = qp_allocate(entry->size);
        return bytes ? read_bytes(file, record, bytes, error) : QP_FAIL_MEMORY(error);
    }
    QP_OPEN_TENSOR(tensor);
    QP_TRY(qp_tensor_open(file, entry, &tensor, error));
    return qp_node_verify(tensor.stored, error);
}

qp_status qp_file_verify(const qp_file *file, const qp_entry *entry, qp_error *error) {
    return qp_blame_entry(verify(file, entry, error), file, entry, error);
}

qp_status qp_file_details(const qp_file *file, const qp_entry *entry, qp_details *out,
                          qp_error *error) {
    qp_details details;
    QP_TRY(qp_read_options(&details, sizeof details, out, error));
    QP_OPEN_TENSOR(tensor);
    QP_TRY(qp_blame_entry(qp_tensor_open(file, entry, &tensor, error), file, entry, error));
    QP_SCOPED(qp_node_plan_drop) qp_node_plan *copy = NULL;
    QP_TRY(qp_node_plan_copy(tensor.stored, 0, NULL, &copy, error));
    const qp_tensor *header = &tensor.stored->header;
    details.value_dtype = entry->bits ? qp_tensor_value_dtype(header) : entry->dtype;
    details.group_size = header->groups.size;
    details.stored_bytes = tensor.stored->stored_bytes;
    details.compression =
        tensor.stored->filter ? tensor.stored->filter->compression : QP_COMPRESS_NONE;
    details.memory_bytes = qp_node_memory_bytes(tensor.stored);
    details.digest = tensor.stored->digest;
    details.quality = header->quality;
    details.shard_bytes = qp_node_plan_bytes(copy, qp_record_of(entry)->link);
    memcpy(out, &details, details.size);
    return QP_OK;
}

static qp_status plane_sizes(const qp_file *file, const qp_entry *entry, int64_t *out,
                             qp_error *error) {
    QP_OPEN_TENSOR(tensor);
    QP_TRY(qp_tensor_open(file, entry, &tensor, error));
    for (int plane = 0; plane < entry->bits; plane++)
        QP_TRY(qp_dataset_line_size(&tensor.stored->datasets[QP_MEMBER_PLANES], plane, &out[plane],
                                    error));
    return QP_OK;
}

qp_status qp_file_plane_sizes(const qp_file *file, const qp_entry *entry, int64_t *out,
                              qp_error *error) {
    return qp_blame_entry(plane_sizes(file, entry, out, error), file, entry, error);
}
