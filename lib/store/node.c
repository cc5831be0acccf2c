#include "store/node.h"

#include "store/checksum.h"

const char *const qp_member_names[QP_MEMBER_END] = {"planes", "scale",  "bias",
                                                    "offset", "levels", "data"};

static void append_word(qp_buffer *description, const char *word) {
    qp_buffer_append(description, word, strlen(word) + 1);
}

qp_status qp_node_digest(const qp_node *node, uint64_t *out, qp_error *error) {
    QP_SCOPED(qp_buffer_drop) qp_buffer description = {0};
    qp_attributes_describe(&node->attributes, &description);
    for (qp_member member = 0; member < QP_MEMBER_END; member++) {
        bool is_group = node->members[member].is_group;
        if (!is_group && !node->members[member].dtype)
            continue;
        append_word(&description, qp_member_names[member]);
        append_word(&description, is_group ? "group" : qp_dtype_name(node->members[member].dtype));
        if (is_group)
            qp_buffer_append(&description, &node->members[member].digest, sizeof(uint64_t));
    }
    qp_buffer_append(&description, node->checksums, node->checksum_count * sizeof(uint64_t));
    if (description.failed)
        return QP_FAIL_MEMORY(error);
    *out = qp_checksum(description.bytes, description.size);
    return QP_OK;
}

qp_dataset_spec qp_member_spec(const qp_tensor *tensor, qp_member member, qp_dtype dtype) {
    int bits = tensor->planes.type.bits;
    qp_dataset_spec spec = {.dtype = dtype, .is_planes = member == QP_MEMBER_PLANES};
    if (member == QP_MEMBER_PLANES)
        spec.shape = qp_shape_of_matrix(bits, qp_divide_up(tensor->shape.size, 8));
    else if (member == QP_MEMBER_LEVELS)
        spec.shape = qp_shape_of_vector(INT64_C(1) << bits);
    else if (member == QP_MEMBER_DATA)
        spec.shape = tensor->shape;
    else
        spec.shape = qp_shape_of_matrix(tensor->groups.shape[0], tensor->groups.shape[1]);
    return spec;
}

qp_floats *qp_member_floats(const qp_tensor *tensor, qp_member member) {
    if (member == QP_MEMBER_PLANES || member == QP_MEMBER_DATA)
        return NULL;
    return (qp_floats *)(member == QP_MEMBER_LEVELS
                             ? &tensor->levels
                             : &tensor->params[member - QP_MEMBER_SCALE].array);
}
