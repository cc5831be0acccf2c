/* Opening a source: which format a path has, and the list that the format fills. */
#include "convert/source.h"

#include "core/io.h"
#include "core/text.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

enum { SNIFF_BYTES = 64, LARGEST_JSON = 100 << 20 };

qp_status qp_refuse_pickle(qp_error *error) {
    return QP_FAIL(
        error, QP_ERROR_FORMAT,
        "this is a pickled PyTorch checkpoint, which only Python can read: import torch, "
        "qplanes as qp; qp.torch.save_file(torch.load(PATH, map_location=\"cpu\", "
        "weights_only=True), \"model.h5\", bits=4)");
}

static bool begins(const char *start, size_t length, const char *signature) {
    return length >= strlen(signature) && memcmp(start, signature, strlen(signature)) == 0;
}

qp_status qp_check_not_lfs_pointer(const char *start, size_t length, qp_error *error) {
    if (begins(start, length, "version https://git-lfs"))
        return QP_FAIL(error, QP_ERROR_FORMAT,
                       "this is a git-lfs pointer, not the file itself; run `git lfs pull`");
    return QP_OK;
}

qp_status qp_parse_json(const char *text, size_t length, const char *what, json_t **out,
                        qp_error *error) {
    json_error_t problem;
    errno = 0;
    *out = json_loadb(text, length, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &problem);
    if (!*out && (errno == ENOMEM || json_error_code(&problem) == json_error_out_of_memory))
        return QP_FAIL_MEMORY(error);
    if (!*out)
        return QP_FAIL(error, QP_ERROR_FORMAT, "%s is not valid JSON at line %d, column %d: %s%s",
                       what, problem.line, problem.column, problem.text,
                       length && (unsigned char)*text >= 0x80
                           ? " (it must be UTF-8 with no byte order mark)"
                           : "");
    return QP_OK;
}

qp_status qp_read_json(const char *path, const char *what, json_t **out, qp_error *error) {
    QP_SCOPED(qp_buffer_drop) qp_buffer text = {0};
    QP_TRY(qp_read_whole_file(path, LARGEST_JSON, &text, error));
    return qp_parse_json(text.bytes, text.size, what, out, error);
}

static qp_status list_by_content(qp_source *source, qp_stream *file, qp_error *error) {
    char start[SNIFF_BYTES] = "";
    size_t length = qp_min(file->size, sizeof start);
    QP_TRY(qp_stream_read(file, 0, start, (int64_t)length, error));
    QP_TRY(qp_check_not_lfs_pointer(start, length, error));
    /* First, since a header's length can begin like any other format. */
    if (memcmp(start + 5, "\0\0\0{", 4) == 0)
        return qp_list_safetensors(source, file, error);
    if (begins(start, length, "\223NUMPY"))
        return qp_list_npy(source, file, error);
    if (begins(start, length, "GGUF"))
        return qp_list_gguf(source, file, error);
    if (begins(start, length, "PK"))
        return qp_list_npz(source, file, error);
    if (start[0] == '\200' && start[1] >= 2 && start[1] <= 5)
        return qp_refuse_pickle(error);
    if (qp_ends_with(file->path, ".json") && file->path == source->shard_index)
        return qp_list_shard_index(source, file, error);
    const char *what = !length                            ? "empty"
                       : begins(start, length, "\211HDF") ? "HDF5"
                                                          : "truncated or of an unknown format";
    return QP_FAIL(error, QP_ERROR_FORMAT,
                   "the file is %s; expected safetensors, GGUF, .npy, .npz or a model's folder",
                   what);
}

static qp_status list_file(qp_source *source, const char *path, qp_error *error) {
    QP_SCOPED(qp_stream_close) qp_stream file = {.path = path};
    QP_TRY(qp_stream_open(&file, error));
    return list_by_content(source, &file, error);
}

qp_status qp_list_file(qp_source *source, const char *path, qp_error *error) {
    QP_TRY_IN(list_file(source, path, error), error, QP_PATH, path);
    return QP_OK;
}

qp_status qp_source_add(qp_source *source, qp_source_tensor tensor, qp_error *error) {
    tensor.name = strdup(tensor.name);
    tensor.stream = (qp_stream){.path = tensor.stream.path,
                                .archive = tensor.stream.archive,
                                .member = tensor.stream.member,
                                .size = tensor.stream.size};
    if (tensor.name)
        qp_buffer_append(&source->tensors, &tensor, sizeof tensor);
    if (tensor.name && !source->tensors.failed)
        return QP_OK;
    free(tensor.name);
    return QP_FAIL_MEMORY(error);
}

qp_status qp_source_add_path(qp_source *source, const char *folder, const char *name,
                             const char **out, qp_error *error) {
    char *path;
    if (asprintf(&path, "%s%s%s", folder ? folder : "",
                 folder && !qp_ends_with(folder, "/") ? "/" : "", name) < 0)
        return QP_FAIL_MEMORY(error);
    qp_buffer_append(&source->paths, &path, sizeof path);
    if (source->paths.failed) {
        free(path);
        return QP_FAIL_MEMORY(error);
    }
    *out = path;
    return QP_OK;
}

void qp_source_blame(const qp_source_tensor *tensor, qp_error *error) {
    qp_error_prefix(error, "tensor " QP_NAME, tensor->name);
    if (tensor->stream.path)
        qp_error_prefix(error, QP_PATH, tensor->stream.path);
}

void qp_source_drop(qp_source **source) {
    qp_source_free(*source);
}

qp_status qp_source_new(qp_source **out, qp_error *error) {
    *out = calloc(1, sizeof **out);
    return *out && ((*out)->metadata = json_object()) ? QP_OK : QP_FAIL_MEMORY(error);
}

qp_status qp_source_open(const char *path, qp_source **out, qp_error *error) {
    QP_SCOPED(qp_source_drop) qp_source *source = NULL;
    QP_TRY(qp_source_new(&source, error));
    QP_TRY(qp_source_add_path(source, NULL, path, &source->path, error));
    struct stat about;
    bool is_folder = stat(path, &about) == 0 && S_ISDIR(about.st_mode);
    source->shard_index = source->path;
    QP_TRY((is_folder ? qp_list_folder : qp_list_file)(source, source->path, error));
    *out = source;
    source = NULL;
    return QP_OK;
}

/* Arrays with the same key are the same tensor. */
static void print_view_key(const qp_array *array, qp_buffer *key) {
    qp_buffer_print(key, "%p %d %d", array->data, array->dtype, array->big_endian);
    int64_t row_major_stride = (int64_t)qp_dtype_size(array->dtype);
    for (int axis = array->ndim - 1; axis >= 0; axis--) {
        qp_buffer_print(key, " %lld:%lld", (long long)array->shape[axis],
                        (long long)(array->strides ? array->strides[axis] : row_major_stride));
        row_major_stride *= array->shape[axis];
    }
}

static qp_status add_array(qp_source *source, const qp_named_array *named, json_t *views,
                           qp_error *error) {
    QP_SCOPED(qp_array_feed_drop) qp_array_feed checked;
    QP_TRY(qp_array_feed_init(&checked, &named->array, error));
    qp_source_tensor tensor = {.name = (char *)named->name,
                               .dtype = named->array.dtype,
                               .shape = checked.feed.shape,
                               .array = named->array};
    QP_SCOPED(qp_buffer_drop) qp_buffer key = {0};
    print_view_key(&named->array, &key);
    if (key.failed)
        return QP_FAIL_MEMORY(error);
    const json_t *first = json_object_get(views, key.bytes);
    tensor.tied_to = first && tensor.shape.size ? (size_t)json_integer_value(first) + 1 : 0;
    if (!first && json_object_set_new(views, key.bytes,
                                      json_integer((json_int_t)qp_source_count(source))) != 0)
        return QP_FAIL_MEMORY(error);
    return qp_source_add(source, tensor, error);
}

qp_status qp_source_from_arrays(const qp_named_array *arrays, size_t count, qp_source **out,
                                qp_error *error) {
    QP_SCOPED(qp_source_drop) qp_source *source = NULL;
    QP_TRY(qp_source_new(&source, error));
    json_auto_t *views = json_object();
    for (size_t i = 0; i < count; i++)
        QP_TRY_IN(add_array(source, &arrays[i], views, error), error, "tensor " QP_NAME,
                  arrays[i].name);
    *out = source;
    source = NULL;
    return QP_OK;
}

static size_t path_count(const qp_source *source) {
    return source->paths.size / sizeof(char *);
}

bool qp_source_reads(const qp_source *source, const char *path) {
    for (size_t i = 0; i < path_count(source); i++)
        if (qp_is_same_file(path, ((char **)source->paths.bytes)[i]))
            return true;
    return false;
}

size_t qp_source_tensor_count(const qp_source *source) {
    return qp_source_count(source);
}

int64_t qp_source_tensor_nbytes(const qp_source *source, size_t position) {
    return position < qp_source_count(source) ? qp_stored_nbytes(qp_source_at(source, position))
                                              : 0;
}

void qp_source_free(qp_source *source) {
    if (!source)
        return;
    for (size_t i = 0; i < qp_source_count(source); i++)
        free(qp_source_at(source, i)->name);
    for (size_t i = 0; i < path_count(source); i++)
        free(((char **)source->paths.bytes)[i]);
    qp_buffer_drop(&source->tensors);
    qp_buffer_drop(&source->paths);
    qp_buffer_drop(&source->files);
    qp_buffer_drop(&source->gguf_header);
    json_decref(source->metadata);
    if (source->archive)
        zip_discard(source->archive);
    free(source);
}
