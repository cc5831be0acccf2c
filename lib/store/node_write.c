#include "core/backend.h"
#include "ops/ops.h"
#include "store/extensions.h"
#include "store/node.h"

/* More than HDF5 and the index spend on a group, on a dataset, and on chunks as a share of it. */
enum { GROUP_OVERHEAD = 2048, DATASET_OVERHEAD = 1024, CHUNK_SHARE = 512 };

static void describe_tensor(const qp_tensor *tensor, qp_attributes *attributes) {
    qp_attribute_add(attributes, QP_ATTRIBUTE_BITS)->integer = qp_tensor_bits(tensor);
    qp_attribute_add(attributes, QP_ATTRIBUTE_PRECISION)->integer = qp_tensor_precision(tensor);
    qp_attribute_add(attributes, QP_ATTRIBUTE_SIGNED)->integer = qp_tensor_is_signed(tensor);
    for (qp_role role = 0; role < QP_ROLE_END; role++) {
        const qp_parameter *parameter = &tensor->params[role];
        if (!qp_is_per_group(parameter) && (role != QP_OFFSET || parameter->scalar != 0))
            qp_attribute_add(attributes, QP_ATTRIBUTE_SCALE + role)->real = parameter->scalar;
    }
    if (tensor->groups.size) {
        qp_attribute_add(attributes, QP_ATTRIBUTE_GROUP_AXIS)->integer = tensor->groups.axis;
        qp_attribute_add(attributes, QP_ATTRIBUTE_GROUP_SIZE)->integer = tensor->groups.size;
    }
    if (tensor->dropped)
        qp_attribute_add(attributes, QP_ATTRIBUTE_DROPPED)->integer = tensor->dropped;
    if (qp_tensor_folds(tensor))
        qp_attribute_add(attributes, QP_ATTRIBUTE_FOLDED)->integer = 1;
    qp_quality quality = qp_tensor_quality(tensor);
    if (quality.method[0]) {
        qp_attribute_add_text(attributes, QP_ATTRIBUTE_METHOD, quality.method);
        qp_attribute_add(attributes, QP_ATTRIBUTE_ERROR)->real = quality.error;
        qp_attribute_add(attributes, QP_ATTRIBUTE_WORST_ROW_ERROR)->real = quality.worst_row_error;
    }
}

/* In the file, planes start on a byte and end in zeros. */
static qp_status align_planes(const qp_tensor *tensor, qp_node_plan *plan, qp_planes *out,
                              qp_error *error) {
    *out = tensor->planes;
    int64_t size = tensor->shape.size;
    if (out->offset % 8 == 0 && (size % 8 == 0 || tensor->storage->is_spilled))
        return QP_OK;
    int64_t padded = qp_tensor_aligned_size(tensor);
    QP_TRY(qp_tensor_codes(tensor, &plan->aligned, error));
    QP_TRY(qp_tensor_resize(plan->aligned, 1, &padded, error));
    *out = plan->aligned->planes;
    return QP_OK;
}

static qp_status plan_tensor(const qp_tensor *tensor, const qp_writer_options *options,
                             qp_node_plan *plan, qp_error *error) {
    describe_tensor(tensor, &plan->node.attributes);
    qp_planes planes;
    QP_TRY(align_planes(tensor, plan, &planes, error));
    plan->inputs[QP_MEMBER_PLANES] =
        (qp_dataset_input){.spec = qp_member_spec(tensor, QP_MEMBER_PLANES, QP_UINT8),
                           .base = planes.base + planes.offset / 8,
                           .stride = planes.stride,
                           .storage = tensor->storage,
                           .folds = qp_tensor_folds(tensor)};
    for (qp_member member = 0; member < QP_MEMBER_END; member++) {
        const qp_floats *floats = qp_member_floats(tensor, member);
        if (floats && floats->storage)
            plan->inputs[member] =
                (qp_dataset_input){.spec = qp_member_spec(tensor, member, floats->dtype),
                                   .base = floats->data,
                                   .storage = floats->storage};
    }
    for (qp_role role = 0; role < QP_ROLE_END; role++) {
        qp_member member = QP_MEMBER_SCALE + role;
        if (!tensor->params[role].nested)
            continue;
        QP_TRY(qp_node_plan_new(tensor->params[role].nested, NULL, options, &plan->groups[member],
                                error));
        plan->node.members[member].is_group = true;
        plan->node.members[member].digest = plan->groups[member]->digest;
    }
    return QP_OK;
}

static qp_status scan_members(qp_node_plan *plan, const qp_writer_options *options,
                              qp_error *error) {
    qp_node *node = &plan->node;
    qp_member own = plan->inputs[QP_MEMBER_DATA].feed ? QP_MEMBER_DATA : QP_MEMBER_PLANES;
    int64_t block_size = qp_block_size_for(qp_line_bytes(&plan->inputs[own].spec));
    qp_attribute_add(&node->attributes, QP_ATTRIBUTE_BLOCK_SIZE)->integer = block_size;
    for (qp_member member = 0; member < QP_MEMBER_END; member++)
        node->checksum_count += qp_block_count(&plan->inputs[member].spec, block_size);
    uint64_t *next = node->checksums = qp_allocate(node->checksum_count * sizeof *next);
    if (!next)
        return QP_FAIL_MEMORY(error);
    for (qp_member member = 0; member < QP_MEMBER_END; member++) {
        qp_dataset_input *input = &plan->inputs[member];
        input->options = options;
        if (plan->inputs[QP_MEMBER_PLANES].folds && options->compression == QP_COMPRESS_AUTO)
            input->filter = &qp_zstd_filter;
        node->members[member].dtype = input->spec.dtype;
        QP_TRY(qp_dataset_scan(input, block_size, next, error));
        next += qp_block_count(&input->spec, block_size);
    }
    return qp_node_digest(node, &plan->digest, error);
}

qp_status qp_node_plan_new(const qp_tensor *tensor, qp_feed *feed, const qp_writer_options *options,
                           qp_node_plan **out, qp_error *error) {
    qp_node_plan *plan = *out = calloc(1, sizeof *plan);
    if (!plan)
        return QP_FAIL_MEMORY(error);
    qp_attributes *attributes = &plan->node.attributes;
    attributes->shape = tensor ? tensor->shape : feed->shape;
    qp_attribute_add(attributes, QP_ATTRIBUTE_SHAPE);
    qp_attribute_add_text(attributes, QP_ATTRIBUTE_SOURCE_DTYPE,
                          qp_dtype_name(tensor ? tensor->source_dtype : feed->dtype));
    if (tensor)
        QP_TRY(plan_tensor(tensor, options, plan, error));
    else
        plan->inputs[QP_MEMBER_DATA] =
            (qp_dataset_input){.spec = {.dtype = feed->dtype, .shape = feed->shape}, .feed = feed};
    return scan_members(plan, options, error);
}

/* The checksums of the planes that remain are the same, so nothing need be read yet. */
static void skip_planes(qp_node_plan *plan, int count) {
    qp_dataset_input *planes = &plan->inputs[QP_MEMBER_PLANES];
    qp_attributes *attributes = &plan->node.attributes;
    int64_t line_bytes = qp_line_bytes(&planes->spec);
    plan->node.checksum_count -= count * qp_divide_up(line_bytes, planes->checks.block_size);
    planes->spec.shape = qp_shape_of_matrix(planes->spec.shape.dims[0] - count, line_bytes);
    planes->first_line = count;
    attributes->values[QP_ATTRIBUTE_BITS].integer -= count;
    attributes->values[QP_ATTRIBUTE_PRECISION].integer -= count;
    qp_attribute_add(attributes, QP_ATTRIBUTE_DROPPED)->integer += count;
    for (qp_attribute id = QP_ATTRIBUTE_METHOD; id <= QP_ATTRIBUTE_WORST_ROW_ERROR; id++)
        attributes->present[id] = false;
}

qp_status qp_node_plan_copy(const qp_stored_node *stored, int skipped_planes,
                            const qp_writer_options *options, qp_node_plan **out, qp_error *error) {
    qp_node_plan *plan = *out = calloc(1, sizeof *plan);
    if (!plan)
        return QP_FAIL_MEMORY(error);
    qp_node *node = &plan->node;
    *node = stored->node;
    node->checksums = NULL;
    plan->extended = stored->has_extensions ? stored->group : 0;
    for (qp_member member = 0; member < QP_MEMBER_END; member++) {
        const qp_dataset *dataset = &stored->datasets[member];
        if (stored->groups[member])
            QP_TRY(qp_node_plan_copy(stored->groups[member], 0, options, &plan->groups[member],
                                     error));
        else if (dataset->spec.dtype)
            plan->inputs[member] =
                (qp_dataset_input){dataset->spec, options, .stored = dataset,
                                   .checks = qp_member_checks(stored, member),
                                   .filter = dataset->chunking.count ? dataset->filter : NULL};
    }
    if (skipped_planes)
        skip_planes(plan, skipped_planes);
    size_t nbytes = node->checksum_count * sizeof *node->checksums;
    if (!(node->checksums = qp_allocate(nbytes)))
        return QP_FAIL_MEMORY(error);
    memcpy(node->checksums,
           stored->node.checksums + (stored->node.checksum_count - node->checksum_count), nbytes);
    return qp_node_digest(node, &plan->digest, error);
}

int64_t qp_node_plan_bytes(const qp_node_plan *plan, const char *link) {
    int64_t total = GROUP_OVERHEAD + 4 * (int64_t)strlen(link) +
                    plan->node.checksum_count * (int64_t)sizeof(uint64_t);
    for (qp_member member = 0; member < QP_MEMBER_END; member++) {
        const qp_dataset_spec *spec = &plan->inputs[member].spec;
        int64_t nbytes = qp_line_count(spec) * qp_line_bytes(spec);
        if (plan->groups[member])
            total += qp_node_plan_bytes(plan->groups[member], "");
        else if (spec->dtype)
            total += DATASET_OVERHEAD + nbytes +
                     (plan->inputs[member].filter ? nbytes / CHUNK_SHARE : 0);
    }
    return total;
}

static qp_status measure_plan(const qp_node_plan *plan, int64_t *total, qp_error *error) {
    *total += plan->node.checksum_count * (int64_t)sizeof(uint64_t);
    for (qp_member member = 0; member < QP_MEMBER_END; member++) {
        int64_t nbytes = 0;
        QP_TRY(plan->groups[member] ? measure_plan(plan->groups[member], &nbytes, error)
                                    : qp_dataset_measure(&plan->inputs[member], &nbytes, error));
        *total += nbytes;
    }
    return QP_OK;
}

qp_status qp_stored_size(const qp_tensor *tensor, qp_compression compression, int64_t *out,
                         qp_error *error) {
    QP_ASSUME(tensor);
    qp_writer_options options = {.compression = compression};
    QP_SCOPED(qp_node_plan_drop) qp_node_plan *plan = NULL;
    QP_TRY(qp_node_plan_new(tensor, NULL, &options, &plan, error));
    *out = 0;
    return measure_plan(plan, out, error);
}

static qp_status create_group(const qp_node_plan *plan, hid_t parent, const char *name, hid_t *out,
                              qp_error *error) {
    QP_ENTER_HDF5();
    QP_TRY(qp_hdf5_create_group(parent, name, out, error));
    QP_TRY(qp_attributes_write(*out, &plan->node.attributes, error));
    return plan->extended ? qp_copy_extensions(plan->extended, *out, error) : QP_OK;
}

qp_status qp_node_write(const qp_node_plan *plan, const qp_container *container, hid_t parent,
                        const char *name, qp_error *error) {
    QP_HANDLE group = 0;
    QP_TRY(create_group(plan, parent, name, &group, error));
    for (qp_member member = 0; member < QP_MEMBER_END; member++) {
        if (plan->groups[member])
            QP_TRY(qp_node_write(plan->groups[member], container, group, qp_member_names[member],
                                 error));
        else if (plan->inputs[member].spec.dtype)
            QP_TRY(qp_dataset_write(container, group, qp_member_names[member],
                                    &plan->inputs[member], error));
    }
    qp_dataset_input checksums = {.spec =
                                      qp_vector_spec(QP_UINT64, plan->node.checksum_count, false),
                                  .base = (const uint8_t *)plan->node.checksums};
    return qp_dataset_write(container, group, QP_CHECKSUMS_NAME, &checksums, error);
}

void qp_node_plan_drop(qp_node_plan **plan) {
    if (!*plan)
        return;
    for (qp_member member = 0; member < QP_MEMBER_END; member++)
        qp_node_plan_drop(&(*plan)->groups[member]);
    qp_tensor_free((*plan)->aligned);
    free((*plan)->node.checksums);
    free(*plan);
    *plan = NULL;
}
