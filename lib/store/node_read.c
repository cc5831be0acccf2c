/* Reads the data of an open tensor. */
#include "core/backend.h"
#include "ops/map.h"
#include "ops/ops.h"
#include "store/node.h"
#include "store/store.h"

/* Its top planes alone hold little but outliers, so the limit is on its size in the file. */
static qp_status folded_planes_over(const qp_stored_node *stored, int max_bits, int *out,
                                    qp_error *error) {
    const qp_dataset *planes = &stored->datasets[QP_MEMBER_PLANES];
    int64_t size = stored->header.shape.size;
    if (size < QP_LEAST_SIZED_ELEMENTS)
        return QP_OK;
    if (!planes->filter)
        return QP_FAIL(error, QP_ERROR_ARGUMENT,
                       "it was quantized to a size but saved without compression, so max_bits "
                       "cannot choose its planes; load it whole");
    int64_t checksums = qp_divide_up(qp_line_bytes(&planes->spec),
                                     qp_member_checks(stored, QP_MEMBER_PLANES).block_size);
    for (int64_t left = stored->stored_bytes; 8 * left > max_bits * size; ++*out) {
        if (max_bits < QP_MIN_BPW || *out + 2 >= qp_tensor_bits(&stored->header))
            return QP_FAIL(error, QP_ERROR_ARGUMENT,
                           "it was quantized to a size, and next to nothing is left of it at "
                           "max_bits %d",
                           max_bits);
        int64_t nbytes;
        QP_TRY(qp_dataset_line_size(planes, *out, &nbytes, error));
        left -= nbytes + checksums * (int64_t)sizeof(uint64_t);
    }
    return QP_OK;
}

qp_status qp_node_planes_over(const qp_stored_node *stored, int max_bits, int *out,
                              qp_error *error) {
    if (max_bits < 0)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "max_bits cannot be negative");
    const qp_tensor *header = &stored->header;
    const char *method = header->quality.method;
    *out = max_bits ? (int)qp_max(qp_tensor_bits(header) - max_bits, 0) : 0;
    if (*out && header->folds && qp_tensor_is_scaled(header)) {
        *out = 0;
        return folded_planes_over(stored, max_bits, out, error);
    }
    if (!*out || (!header->level_count && (header->dropped || strcmp(method, "fixed_width") == 0)))
        return QP_OK;
    *out = 0;
    if (!qp_tensor_is_scaled(header) || strcmp(method, "exact") == 0)
        return QP_OK;
    return QP_FAIL(error, QP_ERROR_ARGUMENT,
                   "its %d planes are not as the quantizer made them, so the top %d may mean "
                   "nothing; load it without max_bits",
                   qp_tensor_bits(header), max_bits);
}

typedef struct {
    const qp_dataset *dataset;
    qp_block_checks checks;
    qp_dataset_part part;
} line_source;

static qp_status fill_from_line(void *context, int64_t offset, int64_t nbytes, void *out,
                                qp_error *error) {
    const line_source *source = context;
    qp_dataset_part piece = {source->part.first_line, 1, source->part.offset + offset, nbytes};
    return qp_dataset_read_part(source->dataset, piece, out, 0, &source->checks, error);
}

static qp_status read_member(const qp_stored_node *stored, qp_member member, qp_dataset_part part,
                             const qp_backend *backend, void *out, int64_t stride,
                             qp_error *error) {
    line_source source = {&stored->datasets[member], qp_member_checks(stored, member), part};
    const char *name = qp_member_names[member];
    if (!backend->upload)
        QP_TRY_IN(qp_dataset_read_part(source.dataset, part, out, stride, &source.checks, error),
                  error, "%s", name);
    for (int64_t i = 0; backend->upload && i < part.line_count; i++, source.part.first_line++)
        QP_TRY_IN(
            backend->upload(fill_from_line, &source, part.nbytes, (char *)out + i * stride, error),
            error, "%s", name);
    return QP_OK;
}

static qp_status map_member(const qp_stored_node *stored, qp_member member, qp_dataset_part part,
                            qp_storage **out, qp_error *error) {
    qp_block_checks checks = qp_member_checks(stored, member);
    QP_TRY_IN(qp_dataset_map(&stored->datasets[member], part, &checks, out, error), error, "%s",
              qp_member_names[member]);
    return QP_OK;
}

static qp_dataset_part elements_of(const qp_dataset *dataset, int64_t first, int64_t count) {
    int64_t size = (int64_t)qp_dtype_size(dataset->spec.dtype);
    return (qp_dataset_part){0, 1, first * size, count * size};
}

static qp_status unfold(const qp_tensor *tensor, qp_error *error) {
    qp_planes planes = tensor->planes;
    planes.type.is_signed = false;
    qp_input signs = qp_planes_input(qp_planes_select(planes, planes.type.bits - 1, 1));
    for (int p = 0; p < planes.type.bits - 1; p++) {
        qp_planes plane = qp_planes_select(planes, p, 1);
        QP_TRY(qp_map_planes(qp_backend_of(tensor), QP_XOR, qp_planes_input(plane), signs,
                             tensor->shape.size, plane, error));
    }
    return QP_OK;
}

/* The tensor has no storage yet. */
static qp_status read_planes(const qp_stored_node *stored, qp_reading how, int64_t first,
                             int64_t count, qp_tensor *tensor, qp_error *error) {
    qp_planes *planes = &tensor->planes;
    planes->type.bits -= how.skipped_planes;
    tensor->dropped += how.skipped_planes;
    if (how.skipped_planes)
        tensor->quality = (qp_quality){0};
    qp_shape bits = qp_shape_of_vector(first % 8 + count);
    qp_dataset_part part = {how.skipped_planes, planes->type.bits, first / 8,
                            qp_divide_up(bits.size, 8)};
    if (how.maps && !tensor->folds)
        QP_TRY(map_member(stored, QP_MEMBER_PLANES, part, &tensor->storage, error));
    if (tensor->storage) {
        planes->stride = qp_line_bytes(&stored->datasets[QP_MEMBER_PLANES].spec);
        planes->base = tensor->storage->bytes + part.first_line * planes->stride;
        tensor->read_only = true;
        return QP_OK;
    }
    QP_TEMPORARY(held);
    QP_TRY(
        qp_tensor_allocate(how.backend, &bits, planes->type, tensor->source_dtype, &held, error));
    qp_storage_retain(tensor->storage = held->storage);
    *planes = qp_planes_from(held->planes, -8 * part.offset);
    QP_TRY(read_member(stored, QP_MEMBER_PLANES, part, how.backend, planes->base, planes->stride,
                       error));
    return tensor->folds && count ? unfold(held, error) : QP_OK;
}

static qp_status read_floats(const qp_stored_node *stored, qp_member member, qp_reading how,
                             int64_t first, int64_t count, qp_floats *floats, qp_error *error) {
    const qp_dataset *dataset = &stored->datasets[member];
    qp_dataset_part part = elements_of(dataset, first, count);
    if (how.maps)
        QP_TRY(map_member(stored, member, part, &floats->storage, error));
    if (floats->storage) {
        *floats = (qp_floats){floats->storage, floats->storage->bytes, dataset->spec.dtype};
        return QP_OK;
    }
    QP_TRY(qp_floats_allocate(floats, how.backend, dataset->spec.dtype, count, error));
    floats->data = floats->storage->bytes - part.offset;
    return read_member(stored, member, part, how.backend, floats->storage->bytes, 0, error);
}

qp_status qp_node_read_window(const qp_stored_node *stored, qp_reading how, int64_t first,
                              int64_t count, qp_tensor **out, qp_error *error) {
    QP_TEMPORARY(tensor);
    QP_TRY(qp_tensor_share(&stored->header, &tensor, error));
    QP_TRY(read_planes(stored, how, first, count, tensor, error));
    how.skipped_planes = 0;
    const qp_grouping *groups = &tensor->groups;
    int64_t first_group = count && groups->size ? qp_group_of(groups, first) : 0;
    int64_t group_count =
        count && groups->size ? qp_group_of(groups, first + count - 1) + 1 - first_group : 0;
    for (qp_role role = 0; role < QP_ROLE_END; role++) {
        qp_member member = QP_MEMBER_SCALE + role;
        qp_parameter *parameter = &tensor->params[role];
        if (stored->groups[member])
            QP_TRY_IN(qp_node_read_window(stored->groups[member], how, first_group, group_count,
                                          &parameter->nested, error),
                      error, "%s", qp_member_names[member]);
        else if (stored->datasets[member].spec.dtype)
            QP_TRY(read_floats(stored, member, how, first_group, group_count, &parameter->array,
                               error));
    }
    if (tensor->level_count)
        QP_TRY(read_floats(stored, QP_MEMBER_LEVELS, how, 0, tensor->level_count, &tensor->levels,
                           error));
    *out = qp_tensor_take(&tensor);
    return QP_OK;
}

qp_status qp_node_read_elements(const qp_stored_node *stored, const qp_backend *backend,
                                int64_t first, int64_t count, void *out, qp_error *error) {
    qp_dataset_part part = elements_of(&stored->datasets[QP_MEMBER_DATA], first, count);
    return read_member(stored, QP_MEMBER_DATA, part, backend, out, 0, error);
}

qp_status qp_node_map_elements(const qp_stored_node *stored, int64_t first, int64_t count,
                               qp_storage **out, qp_error *error) {
    qp_dataset_part part = elements_of(&stored->datasets[QP_MEMBER_DATA], first, count);
    QP_TRY(map_member(stored, QP_MEMBER_DATA, part, out, error));
    if (*out)
        (*out)->bytes += part.offset;
    return QP_OK;
}

int64_t qp_node_memory_bytes(const qp_stored_node *stored) {
    int64_t total = 0;
    for (qp_member member = 0; member < QP_MEMBER_END; member++) {
        const qp_dataset_spec *spec = &stored->datasets[member].spec;
        total += stored->groups[member] ? qp_node_memory_bytes(stored->groups[member])
                                        : qp_line_count(spec) * qp_line_bytes(spec);
    }
    return total;
}

int64_t qp_node_piece(const qp_stored_node *stored) {
    int64_t pieces = qp_max(qp_divide_up(qp_node_memory_bytes(stored), QP_SLAB_BYTES), 1);
    return qp_round_up(stored->header.shape.size / pieces + 1, QP_CURSOR_STEP);
}

static qp_status verify_dataset(const qp_stored_node *stored, qp_member member, qp_error *error) {
    qp_dataset_part whole = qp_whole_dataset(&stored->datasets[member].spec);
    int64_t step = qp_min(QP_SLAB_BYTES, whole.nbytes);
    QP_SCOPED(qp_drop_memory) void *buffer = qp_allocate(step);
    if (!buffer)
        return QP_FAIL_MEMORY(error);
    for (int64_t line = 0; line < whole.line_count; line++)
        for (int64_t offset = 0; offset < whole.nbytes; offset += step) {
            qp_dataset_part part = {line, 1, offset, qp_min(step, whole.nbytes - offset)};
            QP_TRY(read_member(stored, member, part, qp_cpu_backend(), buffer, 0, error));
        }
    return QP_OK;
}

qp_status qp_node_verify(const qp_stored_node *stored, qp_error *error) {
    for (qp_member member = 0; member < QP_MEMBER_END; member++)
        if (stored->groups[member])
            QP_TRY_IN(qp_node_verify(stored->groups[member], error), error, "%s",
                      qp_member_names[member]);
        else if (stored->datasets[member].spec.dtype)
            QP_TRY(verify_dataset(stored, member, error));
    return QP_OK;
}
