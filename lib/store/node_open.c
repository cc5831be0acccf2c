/* Reads and checks all of a tensor's group but its data. */
#include "store/node.h"

#include <math.h>

enum { LEAST_BLOCK_SIZE = 512, GREATEST_BLOCK_SIZE = 1 << 24 };

typedef struct {
    bool present[QP_MEMBER_END];
    H5L_type_t links[QP_MEMBER_END];
    bool has_extensions;
    qp_error *error;
} member_list;

static herr_t note_member(hid_t group, const char *name, const H5L_info_t *link, void *context) {
    (void)group;
    member_list *found = context;
    for (qp_member member = 0; member < QP_MEMBER_END; member++)
        if (strcmp(name, qp_member_names[member]) == 0) {
            found->present[member] = true;
            found->links[member] = link->type;
            return 0;
        }
    found->has_extensions |= qp_is_extension(name);
    return strcmp(name, QP_CHECKSUMS_NAME) != 0 && !qp_is_extension(name) &&
           qp_refuse_unknown("member", name, found->error);
}

static qp_status invalid(const char *name, qp_error *error) {
    return QP_FAIL_DAMAGED(error, "'%s' is missing, out of place or out of range", name);
}

static qp_status get_integer(const qp_attributes *attributes, qp_attribute id, int64_t least,
                             int64_t most, int64_t *out, qp_error *error) {
    *out = attributes->values[id].integer;
    if (!attributes->present[id] || *out < least || *out > most)
        return invalid(qp_attribute_name(id), error);
    return QP_OK;
}

static qp_status parse_codes(const qp_attributes *attributes, const bool *members,
                             qp_tensor *header, qp_error *error) {
    int64_t bits, is_signed, precision, dropped = 0, folded = 0;
    QP_TRY(get_integer(attributes, QP_ATTRIBUTE_BITS, 1, QP_MAX_BITS, &bits, error));
    QP_TRY(get_integer(attributes, QP_ATTRIBUTE_SIGNED, 0, 1, &is_signed, error));
    QP_TRY(get_integer(attributes, QP_ATTRIBUTE_PRECISION, bits - is_signed, bits - is_signed,
                       &precision, error));
    if (attributes->present[QP_ATTRIBUTE_DROPPED])
        QP_TRY(
            get_integer(attributes, QP_ATTRIBUTE_DROPPED, 0, QP_MAX_BITS - bits, &dropped, error));
    if (attributes->present[QP_ATTRIBUTE_FOLDED])
        QP_TRY(get_integer(attributes, QP_ATTRIBUTE_FOLDED, 0, is_signed, &folded, error));
    if (members[QP_MEMBER_LEVELS] && (is_signed || dropped || bits > QP_MAX_LEVEL_BITS))
        return invalid(qp_member_names[QP_MEMBER_LEVELS], error);
    header->planes.type = (qp_code_type){(int)bits, is_signed};
    header->dropped = (int)dropped;
    header->folds = folded;
    header->level_count = members[QP_MEMBER_LEVELS] ? INT64_C(1) << bits : 0;
    return QP_OK;
}

static qp_status parse_parameters(const qp_attributes *attributes, const bool *members,
                                  qp_tensor *header, qp_error *error) {
    bool grouped = false;
    for (qp_role role = 0; role < QP_ROLE_END; role++) {
        int forms =
            attributes->present[QP_ATTRIBUTE_SCALE + role] + members[QP_MEMBER_SCALE + role];
        double scalar = header->params[role].scalar =
            attributes->values[QP_ATTRIBUTE_SCALE + role].real;
        if (forms == 2 || (forms == 0 && role != QP_OFFSET) || !isfinite(scalar))
            return invalid(qp_role_names[role], error);
        grouped |= members[QP_MEMBER_SCALE + role];
    }
    if (!grouped)
        return QP_OK;
    int64_t axis, size;
    QP_TRY(get_integer(attributes, QP_ATTRIBUTE_GROUP_AXIS, 0, header->shape.ndim, &axis, error));
    QP_TRY(get_integer(attributes, QP_ATTRIBUTE_GROUP_SIZE, 1, INT64_MAX, &size, error));
    header->groups = qp_grouping_of(&header->shape, (int)axis, size);
    return QP_OK;
}

static qp_status parse_header(const qp_attributes *attributes, const bool *members,
                              qp_tensor *header, qp_error *error) {
    const qp_attribute_value *values = attributes->values;
    int64_t block_size;
    QP_TRY(get_integer(attributes, QP_ATTRIBUTE_BLOCK_SIZE, LEAST_BLOCK_SIZE, GREATEST_BLOCK_SIZE,
                       &block_size, error));
    if (!attributes->present[QP_ATTRIBUTE_SHAPE])
        return invalid(qp_attribute_name(QP_ATTRIBUTE_SHAPE), error);
    header->shape = attributes->shape;
    header->source_dtype = qp_dtype_from_name(values[QP_ATTRIBUTE_SOURCE_DTYPE].text);
    if (!header->source_dtype)
        return qp_refuse_unknown("type", values[QP_ATTRIBUTE_SOURCE_DTYPE].text, error);
    for (qp_member member = 0; members[QP_MEMBER_DATA] && member < QP_MEMBER_DATA; member++)
        if (members[member])
            return invalid(qp_member_names[member], error);
    if (members[QP_MEMBER_DATA])
        return QP_OK;
    if (!members[QP_MEMBER_PLANES])
        return invalid(qp_member_names[QP_MEMBER_PLANES], error);
    header->quality.error = values[QP_ATTRIBUTE_ERROR].real;
    header->quality.worst_row_error = values[QP_ATTRIBUTE_WORST_ROW_ERROR].real;
    memcpy(header->quality.method, values[QP_ATTRIBUTE_METHOD].text, sizeof header->quality.method);
    QP_TRY(parse_codes(attributes, members, header, error));
    return parse_parameters(attributes, members, header, error);
}

static int64_t block_size_of(const qp_stored_node *stored) {
    return stored->node.attributes.values[QP_ATTRIBUTE_BLOCK_SIZE].integer;
}

static qp_status open_group(const qp_container *container, hid_t group, bool is_nested,
                            qp_stored_node **out, qp_error *error);

static qp_status open_member(qp_stored_node *stored, const qp_container *container, hid_t group,
                             qp_member member, H5L_type_t link, bool is_nested, qp_error *error) {
    qp_dtype dtype = member == QP_MEMBER_PLANES ? QP_UINT8
                     : member == QP_MEMBER_DATA ? stored->header.source_dtype
                                                : QP_NO_DTYPE;
    qp_dataset_spec spec = qp_member_spec(&stored->header, member, dtype);
    qp_dataset *dataset = &stored->datasets[member];
    QP_TRY(qp_hdf5_follow(group, qp_member_names[member], link, &dataset->handle, error));
    bool may_nest = !is_nested && member >= QP_MEMBER_SCALE && member <= QP_MEMBER_OFFSET;
    if (may_nest && H5Iget_type(dataset->handle) == H5I_GROUP) {
        QP_TRY(open_group(container, dataset->handle, true, &stored->groups[member], error));
        const qp_stored_node *nested = stored->groups[member];
        if (!nested->header.planes.type.bits || !qp_shape_equal(&nested->header.shape, &spec.shape))
            return QP_FAIL_DAMAGED(error, "it is no packed tensor of the shape %s",
                                   qp_shape_format(&spec.shape).text);
        stored->node.members[member].is_group = true;
        stored->node.members[member].digest = nested->digest;
        stored->stored_bytes += nested->stored_bytes;
        stored->filter = stored->filter ? stored->filter : nested->filter;
        return QP_OK;
    }
    QP_TRY(qp_dataset_adopt(dataset, container, dataset->handle, &spec, error));
    if (member == QP_MEMBER_LEVELS && qp_dtype_size(dataset->spec.dtype) < sizeof(float))
        return QP_FAIL_DAMAGED(error, "it has the wrong type");
    stored->node.members[member].dtype = dataset->spec.dtype;
    stored->node.checksum_count += qp_block_count(&dataset->spec, block_size_of(stored));
    stored->stored_bytes += dataset->stored_bytes;
    stored->filter = stored->filter ? stored->filter : dataset->filter;
    return QP_OK;
}

static qp_status read_checksums(qp_stored_node *stored, const qp_container *container, hid_t group,
                                qp_error *error) {
    qp_node *node = &stored->node;
    qp_dataset_spec spec = qp_vector_spec(QP_UINT64, node->checksum_count, false);
    QP_SCOPED(qp_dataset_close) qp_dataset dataset = {0};
    QP_TRY(qp_dataset_open(&dataset, container, group, QP_CHECKSUMS_NAME, &spec, error));
    stored->stored_bytes += dataset.stored_bytes;
    node->checksums = qp_allocate(qp_line_bytes(&spec));
    if (!node->checksums)
        return QP_FAIL_MEMORY(error);
    return qp_dataset_read(&dataset, node->checksums, error);
}

static qp_status read_structure(qp_stored_node *stored, const qp_container *container, hid_t group,
                                bool is_nested, qp_error *error) {
    QP_ENTER_HDF5();
    QP_TRY(qp_attributes_read(group, &stored->node.attributes, error));
    member_list found = {.error = error};
    herr_t stopped = H5Literate(group, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, note_member, &found);
    if (stopped)
        return stopped < 0 ? QP_FAIL_READING(error) : QP_ERROR_FORMAT;
    stored->has_extensions = found.has_extensions || stored->node.attributes.has_extensions;
    QP_TRY(parse_header(&stored->node.attributes, found.present, &stored->header, error));
    for (qp_member member = 0; member < QP_MEMBER_END; member++)
        if (found.present[member])
            QP_TRY_IN(open_member(stored, container, group, member, found.links[member], is_nested,
                                  error),
                      error, "%s", qp_member_names[member]);
    return QP_OK;
}

static qp_status open_group(const qp_container *container, hid_t group, bool is_nested,
                            qp_stored_node **out, qp_error *error) {
    qp_stored_node *stored = *out = calloc(1, sizeof *stored);
    if (!stored)
        return QP_FAIL_MEMORY(error);
    H5Iinc_ref(stored->group = group);
    QP_TRY(read_structure(stored, container, group, is_nested, error));
    QP_TRY(read_checksums(stored, container, group, error));
    return qp_node_digest(&stored->node, &stored->digest, error);
}

qp_status qp_node_open(const qp_container *container, hid_t parent, const char *name,
                       qp_stored_node **out, qp_error *error) {
    QP_ENTER_HDF5();
    QP_HANDLE group = 0;
    QP_TRY(qp_hdf5_open(parent, name, H5I_GROUP, &group, error));
    return open_group(container, group, false, out, error);
}

qp_block_checks qp_member_checks(const qp_stored_node *stored, qp_member member) {
    qp_block_checks checks = {stored->node.checksums, block_size_of(stored)};
    for (qp_member before = 0; before < member; before++)
        checks.checksums += qp_block_count(&stored->datasets[before].spec, checks.block_size);
    return checks;
}

void qp_stored_node_drop(qp_stored_node **stored) {
    if (!*stored)
        return;
    for (qp_member member = 0; member < QP_MEMBER_END; member++) {
        qp_stored_node_drop(&(*stored)->groups[member]);
        qp_dataset_close(&(*stored)->datasets[member]);
    }
    qp_hdf5_close(&(*stored)->group);
    free((*stored)->node.checksums);
    free(*stored);
    *stored = NULL;
}
