/* A model in a foreign format. Each format is one file, which lists its tensors in a source. */
#ifndef QP_CONVERT_SOURCE_H
#define QP_CONVERT_SOURCE_H

#include <qplanes/convert.h>

#include "convert/blocks.h"
#include "core/feed.h"
#include "core/memory.h"

#include <jansson.h>
#include <zip.h>

enum { QP_LARGEST_COMPANION = 128 << 20 };

/* Bytes to read: a file, or a member of a zip archive. */
typedef struct qp_stream {
    const char *path;
    zip_t *archive;
    zip_uint64_t member;
    int64_t size;

    bool is_open;
    int descriptor;
    zip_file_t *open_member;
    int64_t position; /* in the open member, which can only be read forwards */
} qp_stream;

/* For a file, this also sets the size. Close the stream even after a failure. */
qp_status qp_stream_open(qp_stream *stream, qp_error *error);
qp_status qp_stream_read(qp_stream *stream, int64_t offset, void *out, int64_t nbytes,
                         qp_error *error);
/* Fills an empty buffer with a whole file, if it is no larger than `limit`. */
qp_status qp_read_whole_file(const char *path, int64_t limit, qp_buffer *out, qp_error *error);
void qp_stream_close(qp_stream *stream);

typedef struct qp_source_tensor {
    char *name;
    qp_dtype dtype;
    qp_shape shape;
    size_t tied_to; /* one more than the position of its first name, or 0 */
    /* In memory if `array` has a dtype, and otherwise in the stream. */
    qp_array array;
    qp_stream stream;
    int64_t offset;
    bool big_endian, column_major;
    const qp_block_layout *blocks; /* if it is quantized; it then has no feed of elements */
} qp_source_tensor;

QP_INLINE int64_t qp_stored_nbytes(const qp_source_tensor *tensor) {
    return tensor->blocks ? qp_blocks_nbytes(tensor->blocks, tensor->shape.size)
                          : tensor->shape.size * (int64_t)qp_dtype_size(tensor->dtype);
}

struct qp_source {
    const char *path;        /* NULL for arrays in memory */
    const char *shard_index; /* the one path that may be an index, so that none can name another */
    qp_buffer tensors;       /* of qp_source_tensor */
    qp_buffer paths;         /* of char *: every file that is read */
    json_t *metadata;        /* an object of strings */
    qp_buffer files;         /* of qp_companion */
    char quantized[64];      /* the method that a config file names, if any */
    zip_t *archive;
    qp_buffer gguf_header;
};

/* Sets `*out` even when it fails. */
qp_status qp_source_new(qp_source **out, qp_error *error);
void qp_source_drop(qp_source **source);

typedef struct qp_companion {
    const char *path, *name;
} qp_companion;

QP_INLINE size_t qp_source_count(const qp_source *source) {
    return source->tensors.size / sizeof(qp_source_tensor);
}

QP_INLINE const qp_source_tensor *qp_source_at(const qp_source *source, size_t position) {
    return (const qp_source_tensor *)source->tensors.bytes + position;
}

/* Copies the tensor's name. */
qp_status qp_source_add(qp_source *source, qp_source_tensor tensor, qp_error *error);
/* Joins a folder, or NULL, and a name into a path that lives as long as the source. */
qp_status qp_source_add_path(qp_source *source, const char *folder, const char *name,
                             const char **out, qp_error *error);
/* Puts the file and tensor before a message. */
void qp_source_blame(const qp_source_tensor *tensor, qp_error *error);

typedef struct qp_source_feed {
    qp_feed feed;
    const qp_source_tensor *tensor;
    qp_stream stream;
    /* All of a tensor in memory, or the part of one that was last read from the stream. */
    qp_array_feed window;
    int64_t window_first, window_dims[QP_MAX_RANK], window_strides[QP_MAX_RANK];
    void *bytes;
    int64_t capacity;
} qp_source_feed;

/* Close the feed even after a failure. It may need a temporary file in the folder. */
qp_status qp_source_feed_open(qp_source_feed *feed, const qp_source_tensor *tensor,
                              const char *folder, qp_error *error);
/* Puts whole blocks, from element `first` on, into a tensor from its element `at` on. */
qp_status qp_source_read_blocks(qp_source_feed *feed, int64_t first, int64_t count,
                                qp_tensor *tensor, int64_t at, qp_error *error);
void qp_source_feed_close(qp_source_feed *feed);

/* The formats. Their messages leave the path to the caller. */
qp_status qp_list_safetensors(qp_source *source, qp_stream *file, qp_error *error);
qp_status qp_list_gguf(qp_source *source, qp_stream *file, qp_error *error);
qp_status qp_list_npy(qp_source *source, qp_stream *file, qp_error *error);
qp_status qp_list_npz(qp_source *source, qp_stream *file, qp_error *error);
qp_status qp_list_shard_index(qp_source *source, qp_stream *file, qp_error *error);

/* These name the path at fault themselves. `path` comes from qp_source_add_path. */
qp_status qp_list_file(qp_source *source, const char *path, qp_error *error);
qp_status qp_list_folder(qp_source *source, const char *path, qp_error *error);

qp_status qp_refuse_pickle(qp_error *error);
/* Refuses the placeholder that git leaves when large files were not fetched. */
qp_status qp_check_not_lfs_pointer(const char *start, size_t length, qp_error *error);
/* Parses JSON, and refuses a repeated key. */
qp_status qp_parse_json(const char *text, size_t length, const char *what, json_t **out,
                        qp_error *error);
qp_status qp_read_json(const char *path, const char *what, json_t **out, qp_error *error);

#endif
