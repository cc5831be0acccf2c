#include "core/io.h"
#include "core/text.h"
#include "store/checksum.h"
#include "store/index.h"
#include "store/node.h"
#include "store/store.h"

#include <errno.h>

/* A smaller tensor is not worth a search for an equal one. */
enum { LEAST_SHARED_ELEMENTS = 1 << 18 };

/* An HDF5 string's length has 32 bits. */
#define LONGEST_TEXT INT32_MAX

struct qp_writer {
    char *path;
    qp_compression compression;
    qp_new_file output;
    qp_container container;
    hid_t groups[QP_SECTION_END];
    qp_index index;
    bool closed; /* by a commit, or by a failure that left the file incomplete */
};

static qp_status start(qp_writer *writer, bool keep_existing, qp_error *error) {
    QP_TRY(qp_new_file_open(&writer->output, writer->path, keep_existing, error));
    QP_ENTER_HDF5();
    QP_TRY(qp_container_create(&writer->container, writer->output.temporary, error));
    for (qp_section section = 0; section < QP_SECTION_END; section++)
        QP_TRY(qp_hdf5_create_group(writer->container.file, qp_section_groups[section],
                                    &writer->groups[section], error));
    return QP_OK;
}

static void drop_writer(qp_writer **writer) {
    qp_writer_free(*writer);
}

qp_status qp_writer_open(const char *path, const qp_writer_options *given, qp_writer **out,
                         qp_error *error) {
    qp_writer_options options;
    QP_TRY(qp_read_options(&options, sizeof options, given, error));
    if ((unsigned)options.compression > QP_COMPRESS_NONE)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "%d is no qp_compression", options.compression);
    QP_SCOPED(drop_writer) qp_writer *writer = calloc(1, sizeof *writer);
    if (!writer || !(writer->path = strdup(path)))
        return QP_FAIL_MEMORY(error);
    writer->compression = options.compression;
    QP_TRY_IN(start(writer, options.keep_existing, error), error, QP_PATH, path);
    *out = writer;
    writer = NULL;
    return QP_OK;
}

static qp_status check_open(const qp_writer *writer, qp_error *error) {
    if (writer->closed)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "the writer was committed, or a write has failed");
    errno = 0;
    return QP_OK;
}

/* Once the index has an entry, the writer stays closed until that entry is in the file. */
static qp_status begin_entry(qp_writer *writer, qp_section section, const qp_entry *entry,
                             qp_record **record, qp_error *error) {
    QP_TRY(check_open(writer, error));
    qp_status status = qp_index_add(&writer->index, section, entry, record, error);
    writer->closed = status != QP_ERROR_ARGUMENT;
    return status;
}

static qp_status end_entry(qp_writer *writer, qp_section section, const char *name,
                           qp_status status, qp_error *error) {
    QP_TRY_IN(status, error, QP_PATH ": %s " QP_NAME, writer->path, qp_section_words[section],
              name);
    writer->closed = false;
    return QP_OK;
}

static qp_status link_to(const qp_writer *writer, const qp_record *record, const qp_record *target,
                         qp_error *error) {
    QP_ENTER_HDF5();
    hid_t tensors = writer->groups[QP_TENSORS];
    QP_HANDLE properties = qp_hdf5_link_properties();
    if (H5Lcreate_hard(tensors, target->link, tensors, record->link, properties, H5P_DEFAULT) < 0)
        return QP_FAIL_WRITING(error);
    return QP_OK;
}

/* Checkpoints often hold a tied weight twice. The copies share their bytes, and load apart. */
static const qp_record *find_equal(const qp_index *index, const qp_record *record) {
    for (size_t i = 0; record->entry.size >= LEAST_SHARED_ELEMENTS && i < record->position; i++)
        if (qp_index_at(index, QP_TENSORS, i)->digest == record->digest)
            return qp_index_at(index, QP_TENSORS, i);
    return NULL;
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
    QP_TRY(begin_entry(writer, QP_TENSORS, &entry, &record, error));
    QP_SCOPED(qp_node_plan_drop) qp_node_plan *plan = NULL;
    QP_TRY(qp_node_plan_new(tensor, feed, writer->compression, &plan, error));
    record->digest = plan->digest;
    const qp_record *equal = find_equal(&writer->index, record);
    if (equal)
        return link_to(writer, record, equal, error);
    return qp_node_write(plan, &writer->container, writer->groups[QP_TENSORS], record->link, error);
}

qp_status qp_writer_add_tensor(qp_writer *writer, const char *name, const qp_tensor *tensor,
                               qp_error *error) {
    QP_TEMPORARY(on_host);
    qp_status status = tensor ? qp_tensor_to(tensor, NULL, &on_host, error) : QP_OK;
    return end_entry(writer, QP_TENSORS, name,
                     status == QP_OK ? add_node(writer, name, on_host, NULL, error) : status,
                     error);
}

qp_status qp_writer_add_feed(qp_writer *writer, const char *name, qp_feed *feed, qp_error *error) {
    return end_entry(writer, QP_TENSORS, name, add_node(writer, name, NULL, feed, error), error);
}

qp_status qp_writer_add_array(qp_writer *writer, const char *name, const qp_array *array,
                              qp_error *error) {
    QP_SCOPED(qp_array_feed_drop) qp_array_feed values;
    qp_status status = qp_array_feed_init(&values, array, error);
    return status == QP_OK ? qp_writer_add_feed(writer, name, &values.feed, error)
                           : end_entry(writer, QP_TENSORS, name, status, error);
}

static qp_status add_tie(qp_writer *writer, const char *name, const char *target_name,
                         qp_error *error) {
    const qp_record *target = qp_index_find(&writer->index, QP_TENSORS, target_name);
    if (!target)
        return QP_FAIL(error, QP_ERROR_NOT_FOUND, "no tensor " QP_NAME " to tie it to",
                       target_name);
    qp_entry entry = target->entry;
    entry.name = name;
    entry.tied_to = entry.tied_to ? entry.tied_to : &target->entry;
    qp_record *record;
    QP_TRY(begin_entry(writer, QP_TENSORS, &entry, &record, error));
    record->digest = target->digest;
    return link_to(writer, record, target, error);
}

qp_status qp_writer_add_tie(qp_writer *writer, const char *name, const char *target,
                            qp_error *error) {
    return end_entry(writer, QP_TENSORS, name, add_tie(writer, name, target, error), error);
}

static qp_status write_bytes(const qp_writer *writer, hid_t group, const char *link, bool is_text,
                             const void *bytes, int64_t nbytes, qp_error *error) {
    qp_dataset_input input = {.spec = qp_vector_spec(QP_UINT8, nbytes, is_text), .base = bytes};
    if (is_text && nbytes > LONGEST_TEXT)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "the text is longer than 2 GB");
    bool compress;
    QP_TRY(qp_dataset_scan(&input, writer->compression, NULL, &compress, error));
    return qp_dataset_write(&writer->container, group, link, &input, compress, error);
}

static qp_status add_bytes(qp_writer *writer, qp_section section, const char *name,
                           const void *bytes, int64_t nbytes, qp_error *error) {
    if (section == QP_METADATA && !qp_is_utf8(bytes, nbytes))
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "the text is not UTF-8");
    qp_entry entry = {.name = name, .dtype = QP_UINT8, .ndim = 1, .shape = &nbytes, .size = nbytes};
    qp_record *record;
    QP_TRY(begin_entry(writer, section, &entry, &record, error));
    record->digest = qp_checksum(bytes, nbytes);
    return write_bytes(writer, writer->groups[section], record->link, section == QP_METADATA, bytes,
                       nbytes, error);
}

qp_status qp_writer_add_bytes(qp_writer *writer, qp_section section, const char *name,
                              const void *bytes, size_t nbytes, qp_error *error) {
    if (section != QP_METADATA && section != QP_FILES)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "bytes go in QP_METADATA or QP_FILES");
    qp_status status =
        add_bytes(writer, section, name, nbytes ? bytes : "", (int64_t)nbytes, error);
    return end_entry(writer, section, name, status, error);
}

void qp_writer_spoil(qp_writer *writer) {
    writer->closed = true;
}

static void close_groups(qp_writer *writer) {
    for (qp_section section = 0; section < QP_SECTION_END; section++)
        qp_hdf5_close(&writer->groups[section]);
}

/* The digest comes last, so that no half-written file can pass for a whole one. */
static qp_status write_index(qp_writer *writer, qp_error *error) {
    QP_SCOPED(qp_buffer_drop) qp_buffer text = {0};
    qp_index_print(&writer->index, &text);
    if (text.failed)
        return QP_FAIL_MEMORY(error);
    hid_t root = writer->container.file;
    QP_TRY(write_bytes(writer, root, QP_INDEX_NAME, true, text.bytes, (int64_t)text.size, error));
    qp_attributes attributes = {0};
    qp_attribute_add_text(&attributes, QP_ATTRIBUTE_FORMAT, QP_FORMAT_NAME);
    qp_attribute_add(&attributes, QP_ATTRIBUTE_VERSION)->integer = QP_FORMAT_VERSION;
    qp_attribute_add_text(&attributes, QP_ATTRIBUTE_INDEX_DIGEST,
                          qp_digest_format(qp_checksum(text.bytes, text.size)).text);
    QP_ENTER_HDF5();
    return qp_attributes_write(root, &attributes, error);
}

static qp_status commit(qp_writer *writer, qp_error *error) {
    QP_TRY(check_open(writer, error));
    writer->closed = true;
    QP_TRY(write_index(writer, error));
    close_groups(writer);
    QP_TRY(qp_container_finish(&writer->container, error));
    return qp_new_file_commit(&writer->output, error);
}

qp_status qp_writer_commit(qp_writer *writer, qp_error *error) {
    QP_TRY_IN(commit(writer, error), error, QP_PATH, writer->path);
    return QP_OK;
}

void qp_writer_free(qp_writer *writer) {
    if (!writer)
        return;
    close_groups(writer);
    qp_container_abandon(&writer->container);
    qp_new_file_drop(&writer->output);
    qp_index_drop(&writer->index);
    free(writer->path);
    free(writer);
}
