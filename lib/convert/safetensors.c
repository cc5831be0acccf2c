/* safetensors: a header's length in 8 bytes, the header in JSON, and then the tensors' bytes. */
#include "convert/sink.h"
#include "convert/source.h"

#include <inttypes.h>

/* The format's own limit on a header. */
enum { LENGTH_BYTES = 8, LONGEST_HEADER = 100000000 };

static const char metadata_key[] = "__metadata__";

static const char *const type_names[QP_DTYPE_END] = {
    [QP_BOOL] = "BOOL",
    [QP_UINT8] = "U8",
    [QP_UINT16] = "U16",
    [QP_UINT32] = "U32",
    [QP_UINT64] = "U64",
    [QP_INT8] = "I8",
    [QP_INT16] = "I16",
    [QP_INT32] = "I32",
    [QP_INT64] = "I64",
    [QP_FLOAT16] = "F16",
    [QP_BFLOAT16] = "BF16",
    [QP_FLOAT32] = "F32",
    [QP_FLOAT64] = "F64",
    [QP_FLOAT8_E4M3FN] = "F8_E4M3",
    [QP_FLOAT8_E4M3FNUZ] = "F8_E4M3FNUZ",
    [QP_FLOAT8_E5M2] = "F8_E5M2",
    [QP_FLOAT8_E5M2FNUZ] = "F8_E5M2FNUZ",
    [QP_FLOAT8_E8M0FNU] = "F8_E8M0",
};

static int64_t nbytes_of(const qp_source_tensor *tensor) {
    return tensor->shape.size * (int64_t)qp_dtype_size(tensor->dtype);
}

static qp_status parse_shape(const json_t *list, qp_shape *shape, qp_error *error) {
    int64_t dims[QP_MAX_RANK];
    bool valid = json_is_array(list) && json_array_size(list) <= QP_MAX_RANK;
    for (size_t axis = 0; valid && axis < json_array_size(list); axis++) {
        valid = json_is_integer(json_array_get(list, axis));
        dims[axis] = json_integer_value(json_array_get(list, axis));
    }
    if (!valid || qp_shape_init(shape, (int)json_array_size(list), dims, NULL) != QP_OK)
        return QP_FAIL(error, QP_ERROR_FORMAT,
                       "its shape is not a list of up to %d sizes with up to 2^56 elements",
                       QP_MAX_RANK);
    return QP_OK;
}

static qp_status parse_tensor(json_t *description, int64_t data_start, qp_source_tensor *tensor,
                              qp_error *error) {
    const char *type;
    json_t *shape;
    json_int_t begin, end;
    if (json_unpack(description, "{s:s, s:o, s:[II!]}", "dtype", &type, "shape", &shape,
                    "data_offsets", &begin, &end) != 0)
        return QP_FAIL(error, QP_ERROR_FORMAT, "it lacks a valid dtype, shape or data_offsets");
    for (qp_dtype dtype = QP_BOOL; dtype < QP_DTYPE_END; dtype++)
        if (strcmp(type, type_names[dtype]) == 0)
            tensor->dtype = dtype;
    if (!tensor->dtype)
        return QP_FAIL(error, QP_ERROR_FORMAT, "its type " QP_NAME " is not supported", type);
    QP_TRY(parse_shape(shape, &tensor->shape, error));
    if (begin < 0 || end < begin || end - begin != nbytes_of(tensor))
        return QP_FAIL(error, QP_ERROR_FORMAT,
                       "its offsets %lld to %lld do not span the %" PRId64 " bytes of its shape",
                       begin, end, nbytes_of(tensor));
    int64_t available = tensor->stream.size - data_start;
    if (end > available)
        return QP_FAIL(error, QP_ERROR_FORMAT,
                       "the file is truncated: the tensor ends at byte %lld of the data, which has "
                       "%" PRId64,
                       end, available);
    tensor->offset = data_start + begin;
    return QP_OK;
}

static qp_status parse_metadata(qp_source *source, json_t *metadata, qp_error *error) {
    if (json_is_null(metadata))
        return QP_OK;
    bool valid = json_is_object(metadata);
    const char *key;
    json_t *value;
    json_object_foreach(metadata, key, value) valid &= json_is_string(value);
    if (!valid)
        return QP_FAIL(error, QP_ERROR_FORMAT, "%s is not an object of strings", metadata_key);
    return json_object_update_missing(source->metadata, metadata) == 0 ? QP_OK
                                                                       : QP_FAIL_MEMORY(error);
}

static int compare_offsets(const void *left, const void *right) {
    const qp_source_tensor *a = *(const void *const *)left, *b = *(const void *const *)right;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return (a->shape.size > 0) - (b->shape.size > 0);
}

/* The tensors must tile the data exactly. */
static qp_status check_coverage(const qp_source *source, size_t first, int64_t position,
                                int64_t file_size, qp_error *error) {
    size_t count = qp_source_count(source) - first;
    QP_SCOPED(qp_drop_memory) const void **sorted = qp_allocate(count * sizeof(void *));
    if (!sorted)
        return QP_FAIL_MEMORY(error);
    for (size_t i = 0; i < count; i++)
        sorted[i] = qp_source_at(source, first + i);
    qsort(sorted, count, sizeof(void *), compare_offsets);
    bool has_gap = false;
    for (size_t i = 0; i < count; i++) {
        const qp_source_tensor *tensor = sorted[i], *previous = sorted[i ? i - 1 : 0];
        if (tensor->offset < position)
            return QP_FAIL(error, QP_ERROR_FORMAT,
                           "the offsets of tensors " QP_NAME " and " QP_NAME " overlap",
                           previous->name, tensor->name);
        has_gap |= tensor->offset > position;
        position = tensor->offset + nbytes_of(tensor);
    }
    if (has_gap || position != file_size)
        return QP_FAIL(error, QP_ERROR_FORMAT, "the file has bytes that belong to no tensor");
    return QP_OK;
}

static qp_status read_header(qp_stream *file, json_t **header, int64_t *data_start,
                             qp_error *error) {
    uint64_t length;
    QP_TRY(qp_stream_read(file, 0, &length, LENGTH_BYTES, error));
    if (length > LONGEST_HEADER)
        return QP_FAIL(error, QP_ERROR_FORMAT, "the header is over the limit of 100 MB");
    *data_start = LENGTH_BYTES + (int64_t)length;
    if (*data_start > file->size)
        return QP_FAIL(error, QP_ERROR_FORMAT, "the file is truncated inside its header");
    QP_SCOPED(qp_drop_memory) char *text = qp_allocate(length);
    if (!text)
        return QP_FAIL_MEMORY(error);
    QP_TRY(qp_stream_read(file, LENGTH_BYTES, text, (int64_t)length, error));
    return qp_parse_json(text, length, "the header", header, error);
}

qp_status qp_list_safetensors(qp_source *source, qp_stream *file, qp_error *error) {
    json_auto_t *header = NULL;
    int64_t data_start;
    QP_TRY(read_header(file, &header, &data_start, error));
    size_t first = qp_source_count(source);
    const char *name;
    json_t *description;
    json_object_foreach(header, name, description) {
        if (strcmp(name, metadata_key) == 0) {
            QP_TRY(parse_metadata(source, description, error));
            continue;
        }
        qp_source_tensor tensor = {.name = (char *)name, .stream = *file};
        QP_TRY_IN(parse_tensor(description, data_start, &tensor, error), error, "tensor " QP_NAME,
                  name);
        QP_TRY(qp_source_add(source, tensor, error));
    }
    return check_coverage(source, first, data_start, file->size, error);
}

static int64_t sink_bytes(const qp_sink_tensor *tensor) {
    return tensor->entry->size * (int64_t)qp_dtype_size(tensor->dtype);
}

static qp_status describe(const qp_sink_tensor *tensor, json_t *header, qp_error *error) {
    const qp_entry *entry = tensor->entry;
    if (strcmp(entry->name, metadata_key) == 0)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "safetensors reserves the tensor name %s",
                       metadata_key);
    json_t *shape = json_array();
    int failed = 0;
    for (int axis = 0; axis < entry->ndim; axis++)
        failed |= json_array_append_new(shape, json_integer(entry->shape[axis]));
    failed |=
        json_object_set_new(header, entry->name,
                            json_pack("{s:s, s:o, s:[II]}", "dtype", type_names[tensor->dtype],
                                      "shape", shape, "data_offsets", (json_int_t)tensor->offset,
                                      (json_int_t)tensor->offset + sink_bytes(tensor)));
    return failed ? QP_FAIL_MEMORY(error) : QP_OK;
}

qp_status qp_lay_out_safetensors(qp_sink_tensor *tensors, size_t count, json_t *metadata,
                                 qp_buffer *out, qp_error *error) {
    /* Wide types first, so that every tensor is aligned with no gaps. */
    int64_t position = 0;
    for (size_t size = sizeof(double); size; size /= 2)
        for (size_t i = 0; i < count; i++)
            if (qp_dtype_size(tensors[i].dtype) == size) {
                tensors[i].offset = position;
                position += sink_bytes(&tensors[i]);
            }
    json_auto_t *header = json_object();
    if (json_object_size(metadata) && json_object_set(header, metadata_key, metadata) != 0)
        return QP_FAIL_MEMORY(error);
    for (size_t i = 0; i < count; i++)
        QP_TRY(describe(&tensors[i], header, error));
    QP_SCOPED(qp_drop_memory) char *text = json_dumps(header, JSON_COMPACT);
    if (!text)
        return QP_FAIL_MEMORY(error);
    int64_t length = qp_round_up((int64_t)strlen(text), LENGTH_BYTES);
    if (length > LONGEST_HEADER)
        return QP_FAIL(error, QP_ERROR_ARGUMENT,
                       "the names and metadata are over safetensors' limit of 100 MB");
    qp_buffer_append(out, &length, LENGTH_BYTES);
    qp_buffer_print(out, "%-*s", (int)length, text);
    for (size_t i = 0; i < count; i++)
        tensors[i].offset += LENGTH_BYTES + length;
    return out->failed ? QP_FAIL_MEMORY(error) : QP_OK;
}
