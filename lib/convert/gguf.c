/* The header of a GGUF file, versions 2 and 3. */
#include "convert/gguf.h"

#include "core/text.h"
#include "kernels/codes.h"

#include <inttypes.h>

enum { DEFAULT_ALIGNMENT = 32, DEEPEST_ARRAY = 8, LEAST_READ = 1 << 16 };
enum { LEAST_TENSOR_BYTES = 24, LEAST_VALUE_BYTES = 13 };
enum { TYPE_UINT32 = 4, TYPE_STRING = 8, TYPE_ARRAY = 9 };

/* By the number of a metadata value's type. */
static const qp_dtype scalar_types[] = {QP_UINT8,  QP_INT8,    QP_UINT16, QP_INT16,    QP_UINT32,
                                        QP_INT32,  QP_FLOAT32, QP_BOOL,   QP_NO_DTYPE, QP_NO_DTYPE,
                                        QP_UINT64, QP_INT64,   QP_FLOAT64};

typedef struct {
    qp_source *source;
    qp_stream *file; /* NULL if the source holds all of the header */
    int64_t at, end, alignment;
} parser;

static qp_status check_room(const parser *in, uint64_t count, int64_t item_bytes, qp_error *error) {
    if (count > (uint64_t)(in->end - in->at) / item_bytes)
        return QP_FAIL(error, QP_ERROR_FORMAT,
                       "the GGUF header is truncated or damaged: at byte %" PRId64
                       " it promises more than the file holds",
                       in->at);
    return QP_OK;
}

/* Moves on by `count` items, which then lie in the source's buffer. That may move. */
static qp_status take(parser *in, uint64_t count, int64_t item_bytes, qp_error *error) {
    qp_buffer *held = &in->source->gguf_header;
    QP_TRY(check_room(in, count, item_bytes, error));
    in->at += (int64_t)count * item_bytes;
    if (in->at > QP_LARGEST_COMPANION)
        return QP_FAIL(error, QP_ERROR_FORMAT, "the GGUF header is over the limit of %d MB",
                       QP_LARGEST_COMPANION >> 20);
    if (in->at <= (int64_t)held->size)
        return QP_OK;
    int64_t had = (int64_t)held->size, size = qp_min(in->at + in->at / 2 + LEAST_READ, in->end);
    char *bytes = realloc(held->bytes, size);
    if (!bytes)
        return QP_FAIL_MEMORY(error);
    *held = (qp_buffer){bytes, size, size, false};
    return qp_stream_read(in->file, had, bytes + had, size - had, error);
}

static const char *taken(const parser *in, uint64_t nbytes) {
    return in->source->gguf_header.bytes + in->at - nbytes;
}

static qp_status take_number(parser *in, size_t nbytes, uint64_t *out, qp_error *error) {
    QP_TRY(take(in, 1, (int64_t)nbytes, error));
    *out = 0;
    memcpy(out, taken(in, nbytes), nbytes);
    return QP_OK;
}

static qp_status take_string(parser *in, uint64_t *length, qp_error *error) {
    QP_TRY(take_number(in, sizeof *length, length, error));
    return take(in, *length, 1, error);
}

static qp_status take_name(parser *in, char **out, qp_error *error) {
    uint64_t length;
    QP_TRY(take_string(in, &length, error));
    if (!(*out = strndup(taken(in, length), length)))
        return QP_FAIL_MEMORY(error);
    if (strlen(*out) != length || !qp_is_utf8(*out, length))
        return QP_FAIL(error, QP_ERROR_FORMAT, "the name " QP_NAME " is not UTF-8 text", *out);
    return QP_OK;
}

static qp_status skip_values(parser *in, uint64_t type, uint64_t count, int depth,
                             qp_error *error) {
    if (type >= QP_COUNT(scalar_types) || depth > DEEPEST_ARRAY)
        return QP_FAIL(error, QP_ERROR_FORMAT, "its type is unknown, or nested too deeply");
    if (scalar_types[type])
        return take(in, count, (int64_t)qp_dtype_size(scalar_types[type]), error);
    for (uint64_t i = 0, inner, length; i < count; i++) {
        if (type == TYPE_STRING) {
            QP_TRY(take_string(in, &length, error));
            continue;
        }
        QP_TRY(take_number(in, sizeof(uint32_t), &inner, error));
        QP_TRY(take_number(in, sizeof length, &length, error));
        QP_TRY(skip_values(in, inner, length, depth + 1, error));
    }
    return QP_OK;
}

static void print_scalar(qp_dtype dtype, uint64_t bits, qp_buffer *text) {
    if (dtype == QP_BOOL) {
        qp_buffer_print(text, "%s", bits ? "true" : "false");
    } else if (qp_dtype_is_signed_integer(dtype)) {
        qp_buffer_print(text, "%" PRId64, (int64_t)value_of_code(bits, qp_dtype_range(dtype)));
    } else if (!qp_dtype_is_float(dtype)) {
        qp_buffer_print(text, "%" PRIu64, bits);
    } else {
        qp_buffer_print(text, "%.*g", dtype == QP_FLOAT32 ? 9 : 17, qp_float_value(dtype, &bits));
        /* The caller's locale may have this decimal point. */
        char *comma = text->failed ? NULL : strchr(text->bytes, ',');
        if (comma)
            *comma = '.';
    }
}

static qp_status heed(parser *in, const char *key, uint64_t type, uint64_t value, qp_error *error) {
    if (strcmp(key, "split.count") == 0 && value > 1)
        return QP_FAIL(error, QP_ERROR_FORMAT,
                       "the file is one part of a model; join them with llama-gguf-split --merge");
    if (strcmp(key, "general.alignment") != 0)
        return QP_OK;
    if (type != TYPE_UINT32 || !value || value & (value - 1))
        return QP_FAIL(error, QP_ERROR_FORMAT, "it is not a 32-bit power of two");
    in->alignment = (int64_t)value;
    return QP_OK;
}

/* A number or text is also shown as metadata. Arrays stay only in the header. */
static qp_status take_value(parser *in, const char *key, qp_error *error) {
    uint64_t type, value = 0;
    QP_SCOPED(qp_buffer_drop) qp_buffer text = {0};
    QP_TRY(take_number(in, sizeof(uint32_t), &type, error));
    if (type == TYPE_STRING) {
        uint64_t length;
        QP_TRY(take_string(in, &length, error));
        qp_buffer_append(&text, taken(in, length), length);
    } else if (type < QP_COUNT(scalar_types) && scalar_types[type]) {
        QP_TRY(take_number(in, qp_dtype_size(scalar_types[type]), &value, error));
        print_scalar(scalar_types[type], value, &text);
    } else {
        QP_TRY(skip_values(in, type, 1, 0, error));
    }
    QP_TRY(heed(in, key, type, value, error));
    if (text.failed ||
        (text.bytes && qp_is_utf8(text.bytes, text.size) &&
         json_object_set_new(in->source->metadata, key, json_stringn(text.bytes, text.size)) != 0))
        return QP_FAIL_MEMORY(error);
    return QP_OK;
}

/* GGUF lists the fastest axis first. */
static qp_status take_shape(parser *in, qp_shape *shape, qp_error *error) {
    uint64_t rank, size;
    int64_t dims[QP_MAX_RANK];
    QP_TRY(take_number(in, sizeof(uint32_t), &rank, error));
    if (rank > QP_MAX_RANK)
        return QP_FAIL(error, QP_ERROR_FORMAT, "it has %" PRIu64 " axes", rank);
    for (uint64_t axis = rank; axis--; dims[axis] = (int64_t)size)
        QP_TRY(take_number(in, sizeof size, &size, error));
    if (qp_shape_init(shape, (int)rank, dims, NULL) != QP_OK)
        return QP_FAIL(error, QP_ERROR_FORMAT, "its shape is too large");
    return QP_OK;
}

static qp_status take_type(parser *in, qp_source_tensor *tensor, qp_error *error) {
    uint64_t number;
    QP_TRY(take_number(in, sizeof(uint32_t), &number, error));
    const qp_gguf_type *type = qp_gguf_type_of(number);
    if (!type)
        return QP_FAIL(error, QP_ERROR_FORMAT, "its type %" PRIu64 " is unknown", number);
    tensor->dtype = type->dtype ? type->dtype : QP_FLOAT32;
    if (type->dtype)
        return QP_OK;
    tensor->blocks = &type->layout;
    int each = type->layout.tensor.count, ndim = tensor->shape.ndim;
    if (!each)
        return QP_FAIL(error, QP_ERROR_FORMAT, "qplanes cannot keep its type, %s, exactly",
                       type->layout.name);
    if (!ndim || tensor->shape.dims[ndim - 1] % each)
        return QP_FAIL(error, QP_ERROR_FORMAT, "its rows are not whole blocks of %s",
                       type->layout.name);
    return QP_OK;
}

/* As in ggml, each tensor's data follows the last one's. */
static qp_status take_tensor(parser *in, char *name, int64_t *data_bytes, qp_error *error) {
    qp_source_tensor tensor = {.name = name, .offset = *data_bytes};
    uint64_t offset;
    QP_TRY(take_shape(in, &tensor.shape, error));
    QP_TRY(take_type(in, &tensor, error));
    QP_TRY(take_number(in, sizeof offset, &offset, error));
    if (offset != (uint64_t)tensor.offset)
        return QP_FAIL(error, QP_ERROR_FORMAT, "its data is not where the tensor before it ends");
    *data_bytes += qp_round_up(qp_stored_nbytes(&tensor), in->alignment);
    if (*data_bytes > QP_MAX_ELEMENTS)
        return QP_FAIL(error, QP_ERROR_FORMAT, "its shape is too large");
    tensor.stream = in->file ? *in->file : tensor.stream;
    return qp_source_add(in->source, tensor, error);
}

static qp_status take_start(parser *in, uint64_t *tensors, uint64_t *values, qp_error *error) {
    uint64_t version;
    QP_TRY(take(in, 1, sizeof(uint32_t), error));
    QP_TRY(take_number(in, sizeof(uint32_t), &version, error));
    if (version && !(uint16_t)version)
        return QP_FAIL(error, QP_ERROR_FORMAT, "the GGUF file is big-endian, which is not read");
    if (version != 2 && version != 3)
        return QP_FAIL(error, QP_ERROR_FORMAT, "GGUF version %" PRIu64 " is not read; 2 and 3 are",
                       version);
    QP_TRY(take_number(in, sizeof *tensors, tensors, error));
    QP_TRY(take_number(in, sizeof *values, values, error));
    QP_TRY(check_room(in, *tensors, LEAST_TENSOR_BYTES, error));
    return check_room(in, *values, LEAST_VALUE_BYTES, error);
}

static qp_status parse(parser *in, int64_t *file_size, qp_error *error) {
    uint64_t tensors, values;
    int64_t data_bytes = 0;
    QP_TRY(take_start(in, &tensors, &values, error));
    for (uint64_t i = 0; i < values; i++) {
        QP_SCOPED(qp_drop_memory) char *key = NULL;
        QP_TRY(take_name(in, &key, error));
        QP_TRY_IN(take_value(in, key, error), error, "metadata " QP_NAME, key);
    }
    for (uint64_t i = 0; i < tensors; i++) {
        QP_SCOPED(qp_drop_memory) char *name = NULL;
        QP_TRY(take_name(in, &name, error));
        QP_TRY_IN(take_tensor(in, name, &data_bytes, error), error, "tensor " QP_NAME, name);
    }
    /* A file with no data, such as a vocabulary, may end before its padding. */
    int64_t padding = qp_round_up(in->at, in->alignment) - in->at;
    QP_TRY(take(in, data_bytes ? padding : qp_min(padding, in->end - in->at), 1, error));
    in->source->gguf_header.size = in->at;
    for (size_t i = 0; i < qp_source_count(in->source); i++)
        ((qp_source_tensor *)in->source->tensors.bytes)[i].offset += in->at;
    *file_size = in->at + data_bytes;
    return QP_OK;
}

qp_status qp_list_gguf_header(qp_source *source, int64_t *file_size, qp_error *error) {
    parser in = {source, NULL, 0, (int64_t)source->gguf_header.size, DEFAULT_ALIGNMENT};
    return parse(&in, file_size, error);
}

qp_status qp_list_gguf(qp_source *source, qp_stream *file, qp_error *error) {
    if (file->path != source->path)
        return QP_FAIL(error, QP_ERROR_FORMAT, "the file is GGUF, and must be given by itself");
    parser in = {source, file, 0, file->size, DEFAULT_ALIGNMENT};
    int64_t size;
    QP_TRY(parse(&in, &size, error));
    for (size_t i = 0; i < qp_source_count(source); i++) {
        const qp_source_tensor *tensor = qp_source_at(source, i);
        if (tensor->shape.size && tensor->offset + qp_stored_nbytes(tensor) > file->size)
            return QP_FAIL(error, QP_ERROR_FORMAT,
                           "the file is truncated before the end of " QP_NAME, tensor->name);
    }
    if (file->size > size)
        return QP_FAIL(error, QP_ERROR_FORMAT, "%" PRId64 " bytes follow its last tensor",
                       file->size - size);
    return QP_OK;
}
