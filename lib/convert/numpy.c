/* NumPy's .npy, and .npz, which is a zip archive of them. */
#include "convert/source.h"

#include "core/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

/* NumPy itself refuses a longer header by default. */
enum { MAGIC_BYTES = 6, LONGEST_HEADER = 10000 };

static const char magic[] = "\223NUMPY";

/* The header is a Python dict. Returns where a key's value starts, or "". */
static const char *value_of(const char *header, const char *key) {
    const char *at = strstr(header, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

static qp_status parse_type(const char *type, qp_source_tensor *tensor, qp_error *error) {
    static const struct {
        char letter;
        const char *family;
    } families[] = {{'u', "uint"}, {'i', "int"}, {'f', "float"}};
    int length = (int)strcspn(type, "'\"");
    if (length == 3 && strchr("<>|=", type[0]) && isdigit((unsigned char)type[2])) {
        tensor->big_endian = type[0] == '>';
        tensor->dtype = strncmp(type + 1, "b1", 2) == 0 ? QP_BOOL : QP_NO_DTYPE;
        for (size_t i = 0; i < QP_COUNT(families); i++) {
            char name[16];
            snprintf(name, sizeof name, "%s%d", families[i].family, 8 * (type[2] - '0'));
            if (type[1] == families[i].letter)
                tensor->dtype = qp_dtype_from_name(name);
        }
    }
    if (tensor->dtype)
        return QP_OK;
    return QP_FAIL(error, QP_ERROR_FORMAT,
                   "its type '%.*s' is not supported; only plain bools, integers and floats are",
                   type[0] == '[' ? 40 : (int)qp_min(length, 40), type[0] == '[' ? "record" : type);
}

static bool parse_shape(const char *text, qp_shape *shape) {
    if (*text++ != '(')
        return false;
    int64_t dims[QP_MAX_RANK];
    int ndim = 0;
    for (char *end; ndim < QP_MAX_RANK && isdigit((unsigned char)*text);) {
        dims[ndim++] = strtoll(text, &end, 10);
        /* Python 2 wrote an L after a long. */
        text = end + strspn(end, "L, ");
    }
    return *text == ')' && qp_shape_init(shape, ndim, dims, NULL) == QP_OK;
}

static qp_status parse_npy(qp_stream *stream, qp_source_tensor *tensor, qp_error *error) {
    uint8_t start[MAGIC_BYTES + 2];
    QP_TRY(qp_stream_read(stream, 0, start, sizeof start, error));
    int version = start[MAGIC_BYTES], length_bytes = version == 1 ? 2 : 4;
    if (memcmp(start, magic, MAGIC_BYTES) != 0 || version < 1 || version > 3)
        return QP_FAIL(error, QP_ERROR_FORMAT, "it is not an array in .npy format 1, 2 or 3");
    uint32_t length = 0;
    QP_TRY(qp_stream_read(stream, sizeof start, &length, length_bytes, error));
    if (length > LONGEST_HEADER)
        return QP_FAIL(error, QP_ERROR_FORMAT, "its header is over %d bytes", LONGEST_HEADER);
    char header[LONGEST_HEADER + 1] = "";
    tensor->offset = (int64_t)sizeof start + length_bytes + length;
    QP_TRY(qp_stream_read(stream, tensor->offset - length, header, length, error));

    QP_TRY(parse_type(value_of(header, "descr"), tensor, error));
    const char *order = value_of(header, "fortran_order");
    bool column_major = strncmp(order, "True", 4) == 0;
    if ((!column_major && strncmp(order, "False", 5) != 0) ||
        !parse_shape(value_of(header, "shape"), &tensor->shape))
        return QP_FAIL(error, QP_ERROR_FORMAT,
                       "its header lacks a valid order, or a shape of up to %d axes", QP_MAX_RANK);
    tensor->column_major = column_major && tensor->shape.ndim > 1 && tensor->shape.size;
    int64_t needed = tensor->offset + tensor->shape.size * (int64_t)qp_dtype_size(tensor->dtype);
    if (needed != stream->size)
        return QP_FAIL(error, QP_ERROR_FORMAT,
                       "it %s: it has %" PRId64 " bytes, and its shape needs %" PRId64,
                       needed > stream->size ? "is truncated" : "holds more than one array",
                       stream->size, needed);
    return QP_OK;
}

static qp_status add_npy(qp_source *source, qp_stream *stream, const char *file_name,
                         qp_error *error) {
    size_t length = strlen(file_name) - (qp_ends_with(file_name, ".npy") ? strlen(".npy") : 0);
    QP_SCOPED(qp_drop_memory) char *name = strndup(file_name, length);
    if (!name)
        return QP_FAIL_MEMORY(error);
    qp_source_tensor tensor = {.name = name, .stream = *stream};
    QP_TRY_IN(parse_npy(stream, &tensor, error), error, "tensor " QP_NAME, name);
    return qp_source_add(source, tensor, error);
}

qp_status qp_list_npy(qp_source *source, qp_stream *file, qp_error *error) {
    return add_npy(source, file, qp_last_part(file->path, '/'), error);
}

static qp_status add_member(qp_source *source, const char *path, zip_uint64_t member,
                            qp_error *error) {
    zip_stat_t about;
    if (zip_stat_index(source->archive, member, ZIP_FL_ENC_RAW, &about) != 0)
        return QP_FAIL(error, QP_ERROR_FORMAT, "the archive is damaged: %s",
                       zip_strerror(source->archive));
    if (qp_ends_with(about.name, "/"))
        return QP_OK;
    QP_SCOPED(qp_stream_close)
    qp_stream stream = {
        .path = path, .archive = source->archive, .member = member, .size = (int64_t)about.size};
    QP_TRY(qp_stream_open(&stream, error));
    return add_npy(source, &stream, about.name, error);
}

qp_status qp_list_npz(qp_source *source, qp_stream *file, qp_error *error) {
    if (source->archive)
        return QP_FAIL(error, QP_ERROR_FORMAT, "a model cannot have a second archive");
    int code;
    source->archive = zip_open(file->path, ZIP_RDONLY, &code);
    if (!source->archive) {
        zip_error_t problem;
        zip_error_init_with_code(&problem, code);
        qp_error_set(error, QP_ERROR_FORMAT, "the archive is truncated or damaged: %s",
                     zip_error_strerror(&problem));
        zip_error_fini(&problem);
        return QP_ERROR_FORMAT;
    }
    if (zip_name_locate(source->archive, "data.pkl", ZIP_FL_NODIR) >= 0)
        return qp_refuse_pickle(error);
    for (zip_int64_t member = 0; member < zip_get_num_entries(source->archive, 0); member++)
        QP_TRY(add_member(source, file->path, member, error));
    return QP_OK;
}
