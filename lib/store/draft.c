#include "store/draft.h"

#include "store/checksum.h"

#include <search.h>

/* A smaller tensor is not worth a search for an equal one. */
enum { LEAST_SHARED_ELEMENTS = 1 << 18 };

/* An HDF5 string's length has 32 bits. */
#define LONGEST_TEXT INT32_MAX

qp_status qp_draft_open(qp_draft *draft, const char *path, bool keep_existing, qp_error *error) {
    QP_TRY(qp_new_file_open(&draft->output, path, keep_existing, error));
    QP_ENTER_HDF5();
    QP_TRY(qp_container_create(&draft->container, draft->output.temporary, error));
    for (qp_section section = 0; section < QP_SHARDS; section++)
        QP_TRY(qp_hdf5_create_group(draft->container.file, qp_section_groups[section],
                                    &draft->groups[section], error));
    return QP_OK;
}

qp_status qp_draft_link(const qp_draft *draft, const qp_record *record, const qp_record *target,
                        qp_error *error) {
    QP_ENTER_HDF5();
    hid_t tensors = draft->groups[QP_TENSORS];
    QP_HANDLE properties = qp_hdf5_link_properties();
    if (H5Lcreate_hard(tensors, target->link, tensors, record->link, properties, H5P_DEFAULT) < 0)
        return QP_FAIL_WRITING(error);
    return QP_OK;
}

static int compare_digests(const void *left, const void *right) {
    uint64_t a = ((const qp_record *)left)->digest, b = ((const qp_record *)right)->digest;
    return (a > b) - (a < b);
}

qp_status qp_draft_write_tensor(qp_draft *draft, const qp_record *record, const qp_node_plan *plan,
                                qp_error *error) {
    /* Checkpoints often hold a tied weight twice. The copies share their bytes, and load apart. */
    if (record->entry.size >= LEAST_SHARED_ELEMENTS && !plan->extended) {
        const qp_record **first =
            (const qp_record **)tsearch(record, &draft->by_digest, compare_digests);
        if (!first)
            return QP_FAIL_MEMORY(error);
        if (*first != record)
            return qp_draft_link(draft, record, *first, error);
    }
    return qp_node_write(plan, &draft->container, draft->groups[QP_TENSORS], record->link, error);
}

static qp_status write_vector(const qp_draft *draft, hid_t group, const char *link,
                              qp_dataset_input input, qp_error *error) {
    if (input.spec.is_text && input.spec.shape.size > LONGEST_TEXT)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "the text is longer than 2 GB");
    if (!input.spec.is_text)
        QP_TRY(qp_dataset_scan(&input, qp_block_size_for(input.spec.shape.size), NULL, error));
    return qp_dataset_write(&draft->container, group, link, &input, error);
}

qp_status qp_draft_write_bytes(const qp_draft *draft, const qp_record *record, const void *bytes,
                               const qp_writer_options *options, qp_error *error) {
    qp_dataset_input input = {
        qp_vector_spec(QP_UINT8, record->entry.size, record->section == QP_METADATA), options,
        .base = bytes};
    return write_vector(draft, draft->groups[record->section], record->link, input, error);
}

static void close_groups(qp_draft *draft) {
    for (qp_section section = 0; section < QP_SHARDS; section++)
        qp_hdf5_close(&draft->groups[section]);
}

/* The digest comes last, so that no half-written file can pass for a whole one. */
static qp_status write_index(qp_draft *draft, qp_error *error) {
    QP_SCOPED(qp_buffer_drop) qp_buffer text = {0};
    qp_index_print(&draft->index, &text);
    if (text.failed)
        return QP_FAIL_MEMORY(error);
    hid_t root = draft->container.file;
    qp_dataset_input input = {qp_vector_spec(QP_UINT8, (int64_t)text.size, true),
                              .base = (const uint8_t *)text.bytes};
    QP_TRY_IN(write_vector(draft, root, QP_INDEX_NAME, input, error), error, "the index");
    draft->digest = qp_checksum(text.bytes, text.size);
    qp_attributes attributes = {0};
    qp_attribute_add_text(&attributes, QP_ATTRIBUTE_FORMAT, QP_FORMAT_NAME);
    qp_attribute_add(&attributes, QP_ATTRIBUTE_VERSION)->integer = QP_FORMAT_VERSION;
    qp_attribute_add_text(&attributes, QP_ATTRIBUTE_INDEX_DIGEST,
                          qp_digest_format(draft->digest).text);
    QP_ENTER_HDF5();
    return qp_attributes_write(root, &attributes, error);
}

qp_status qp_draft_finish(qp_draft *draft, qp_error *error) {
    QP_TRY(write_index(draft, error));
    close_groups(draft);
    QP_TRY(qp_container_finish(&draft->container, error));
    return qp_new_file_sync(&draft->output, error);
}

static void leave_record(void *record) {
    (void)record;
}

void qp_draft_drop(qp_draft *draft) {
    close_groups(draft);
    qp_container_abandon(&draft->container);
    qp_new_file_drop(&draft->output);
    tdestroy(draft->by_digest, leave_record);
    qp_index_drop(&draft->index);
    *draft = (qp_draft){0};
}
