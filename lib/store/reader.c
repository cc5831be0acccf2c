#include "core/backend.h"
#include "store/checksum.h"
#include "store/index.h"
#include "store/node.h"
#include "store/store.h"

#include "store/lz4_filter.h"

#include <inttypes.h>

struct qp_file {
    char *path;
    qp_container container;
    hid_t groups[QP_SECTION_END];
    qp_index index;
};

#define TRY_ENTRY(call, file, entry, error)                                                        \
    QP_TRY_IN(call, error, QP_PATH ": %s " QP_NAME, (file)->path,                                  \
              qp_section_words[record_of(entry)->section], (entry)->name)

static const qp_record *record_of(const qp_entry *entry) {
    return (const qp_record *)entry;
}

static qp_status read_root(hid_t root, qp_attributes *attributes, qp_error *error) {
    const qp_attribute_value *values = attributes->values;
    /* Another program's attribute of this name may have any type. */
    if (qp_attribute_read(root, QP_ATTRIBUTE_FORMAT, attributes, NULL) != QP_OK ||
        strcmp(values[QP_ATTRIBUTE_FORMAT].text, QP_FORMAT_NAME) != 0)
        return QP_FAIL(error, QP_ERROR_FORMAT,
                       "not a qplanes file: it is HDF5, but from another program, or damaged");
    QP_TRY(qp_attribute_read(root, QP_ATTRIBUTE_VERSION, attributes, error));
    int64_t version = values[QP_ATTRIBUTE_VERSION].integer;
    if (version < 1)
        return QP_FAIL_DAMAGED(error, "it has no valid version");
    if (version > QP_FORMAT_VERSION)
        return QP_FAIL(error, QP_ERROR_FORMAT,
                       "it has format version %" PRId64
                       ", and this qplanes reads up to %d; upgrade it",
                       version, QP_FORMAT_VERSION);
    return qp_attribute_read(root, QP_ATTRIBUTE_INDEX_DIGEST, attributes, error);
}

static qp_status read_index(qp_file *file, const char *digest, qp_error *error) {
    qp_dataset_spec spec = qp_vector_spec(QP_UINT8, -1, true);
    QP_SCOPED(qp_dataset_close) qp_dataset dataset = {0};
    QP_TRY(qp_dataset_open(&dataset, &file->container, file->container.file, QP_INDEX_NAME, &spec,
                           error));
    size_t length = dataset.spec.shape.size;
    QP_SCOPED(qp_drop_memory) char *text = calloc(length + 1, 1);
    if (!text)
        return QP_FAIL_MEMORY(error);
    QP_TRY(qp_dataset_read(&dataset, text, error));
    if (strcmp(digest, qp_digest_format(qp_checksum(text, length)).text) != 0 ||
        strlen(text) != length)
        return QP_FAIL_DAMAGED(error, "the index fails its digest");
    return qp_index_parse(text, &file->index, error);
}

/* Callers allocate by the index, so it must not promise more than the file could hold. */
static qp_status check_sizes(const qp_file *file, qp_error *error) {
    for (qp_section section = 0; section < QP_SECTION_END; section++)
        for (size_t i = 0; i < qp_file_count(file, section); i++) {
            const qp_entry *entry = qp_file_entry(file, section, i);
            int64_t bits = entry->bits ? entry->bits : 8 * (int64_t)qp_dtype_size(entry->dtype);
            if (entry->size * bits / 8 / QP_LZ4_MAX_RATIO > file->container.size)
                return QP_FAIL_DAMAGED(error, "the file is too small to hold " QP_NAME,
                                       entry->name);
        }
    return QP_OK;
}

static qp_status open_file(qp_file *file, qp_error *error) {
    QP_ENTER_HDF5();
    QP_TRY(qp_container_open(&file->container, file->path, error));
    qp_attributes attributes = {0};
    QP_TRY(read_root(file->container.file, &attributes, error));
    QP_TRY(read_index(file, attributes.values[QP_ATTRIBUTE_INDEX_DIGEST].text, error));
    for (qp_section section = 0; section < QP_SECTION_END; section++)
        QP_TRY(qp_hdf5_open(file->container.file, qp_section_groups[section], H5I_GROUP,
                            &file->groups[section], error));
    return check_sizes(file, error);
}

static void drop_file(qp_file **file) {
    qp_file_free(*file);
}

qp_status qp_file_open(const char *path, qp_file **out, qp_error *error) {
    QP_SCOPED(drop_file) qp_file *file = calloc(1, sizeof *file);
    if (!file || !(file->path = strdup(path)))
        return QP_FAIL_MEMORY(error);
    QP_TRY_IN(open_file(file, error), error, QP_PATH, path);
    *out = file;
    file = NULL;
    return QP_OK;
}

void qp_file_free(qp_file *file) {
    if (!file)
        return;
    for (qp_section section = 0; section < QP_SECTION_END; section++)
        qp_hdf5_close(&file->groups[section]);
    qp_hdf5_close(&file->container.file);
    qp_index_drop(&file->index);
    free(file->path);
    free(file);
}

const char *qp_file_path(const qp_file *file) {
    return file->path;
}

size_t qp_file_count(const qp_file *file, qp_section section) {
    return (unsigned)section < QP_SECTION_END ? qp_index_count(&file->index, section) : 0;
}

const qp_entry *qp_file_entry(const qp_file *file, qp_section section, size_t position) {
    if (position >= qp_file_count(file, section))
        return NULL;
    return &qp_index_at(&file->index, section, position)->entry;
}

qp_status qp_file_find(const qp_file *file, qp_section section, const char *name,
                       const qp_entry **out, qp_error *error) {
    if ((unsigned)section >= QP_SECTION_END)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "%d is no qp_section", section);
    const qp_record *record = qp_index_find(&file->index, section, name);
    if (!record)
        return QP_FAIL(error, QP_ERROR_NOT_FOUND, QP_PATH ": there is no %s " QP_NAME, file->path,
                       qp_section_words[section], name);
    *out = &record->entry;
    return QP_OK;
}

static qp_status open_node(const qp_file *file, const qp_entry *entry, qp_stored_node **out,
                           qp_error *error) {
    const qp_record *record = record_of(entry);
    if (record->section != QP_TENSORS)
        return QP_FAIL(error, QP_ERROR_TYPE, "it is not a tensor");
    QP_TRY(qp_node_open(&file->container, file->groups[QP_TENSORS], record->link, out, error));
    const qp_tensor *header = &(*out)->header;
    if ((*out)->digest != record->digest || header->source_dtype != entry->dtype ||
        qp_tensor_bits(header) != entry->bits || qp_tensor_is_signed(header) != entry->is_signed ||
        header->shape.ndim != entry->ndim ||
        memcmp(header->shape.dims, entry->shape, entry->ndim * sizeof(int64_t)) != 0)
        return QP_FAIL_DAMAGED(error, "its attributes or checksums differ from the index");
    return QP_OK;
}

static qp_status backend_for(const qp_load_options *given, const qp_backend **out,
                             qp_error *error) {
    qp_load_options options;
    QP_TRY(qp_read_options(&options, sizeof options, given, error));
    return qp_find_backend(options.device, out, error);
}

static qp_status read_tensor(const qp_file *file, const qp_entry *entry,
                             const qp_load_options *options, qp_tensor **out, qp_error *error) {
    if (!entry->bits)
        return QP_FAIL(error, QP_ERROR_TYPE, "it is not packed; use qp_file_read");
    QP_SCOPED(qp_stored_node_drop) qp_stored_node *stored = NULL;
    QP_TRY(open_node(file, entry, &stored, error));
    const qp_backend *backend;
    QP_TRY(backend_for(options, &backend, error));
    return qp_node_read_tensor(stored, backend, out, error);
}

qp_status qp_file_read_tensor(const qp_file *file, const qp_entry *entry,
                              const qp_load_options *options, qp_tensor **out, qp_error *error) {
    TRY_ENTRY(read_tensor(file, entry, options, out, error), file, entry, error);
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

static size_t plain_bytes(const qp_entry *entry) {
    return entry->size * qp_dtype_size(entry->dtype);
}

static qp_status read_plain(const qp_file *file, const qp_entry *entry,
                            const qp_load_options *options, void *out, size_t nbytes,
                            qp_error *error) {
    if (entry->bits)
        return QP_FAIL(error, QP_ERROR_TYPE, "it is packed; use qp_file_read_tensor");
    if (nbytes != plain_bytes(entry))
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "it has %zu bytes, and the buffer %zu",
                       plain_bytes(entry), nbytes);
    const qp_backend *backend;
    QP_TRY(backend_for(options, &backend, error));
    if (record_of(entry)->section != QP_TENSORS)
        return backend == qp_cpu_backend()
                   ? read_bytes(file, record_of(entry), out, error)
                   : QP_FAIL(error, QP_ERROR_ARGUMENT, "it can only be read on the cpu");
    QP_SCOPED(qp_stored_node_drop) qp_stored_node *stored = NULL;
    QP_TRY(open_node(file, entry, &stored, error));
    return qp_node_read_array(stored, backend, out, error);
}

qp_status qp_file_read(const qp_file *file, const qp_entry *entry, const qp_load_options *options,
                       void *out, size_t nbytes, qp_error *error) {
    TRY_ENTRY(read_plain(file, entry, options, out, nbytes, error), file, entry, error);
    return QP_OK;
}

qp_status qp_file_verify(const qp_file *file, const qp_entry *entry, qp_error *error) {
    QP_SCOPED(qp_tensor_drop) qp_tensor *tensor = NULL;
    if (entry->bits)
        return qp_file_read_tensor(file, entry, NULL, &tensor, error);
    QP_SCOPED(qp_drop_memory) void *bytes = qp_allocate(plain_bytes(entry));
    return bytes ? qp_file_read(file, entry, NULL, bytes, plain_bytes(entry), error)
                 : QP_FAIL_MEMORY(error);
}

qp_status qp_file_details(const qp_file *file, const qp_entry *entry, qp_details *out,
                          qp_error *error) {
    qp_details details;
    QP_TRY(qp_read_options(&details, sizeof details, out, error));
    QP_SCOPED(qp_stored_node_drop) qp_stored_node *stored = NULL;
    TRY_ENTRY(open_node(file, entry, &stored, error), file, entry, error);
    const qp_tensor *header = &stored->header;
    details.value_dtype = entry->bits ? qp_tensor_value_dtype(header) : entry->dtype;
    details.group_size = header->groups.size;
    details.stored_bytes = stored->stored_bytes;
    details.compressed = stored->compressed;
    details.quality = header->quality;
    memcpy(out, &details, details.size);
    return QP_OK;
}
