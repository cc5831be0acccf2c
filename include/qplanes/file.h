/* Reading and writing qplanes files. Names are UTF-8. */
#ifndef QPLANES_FILE_H
#define QPLANES_FILE_H

#include <qplanes/tensor.h>

/* A file holds three lists, each in the order written and with names of its own. */
typedef enum qp_section {
    QP_TENSORS,
    QP_METADATA, /* UTF-8 text */
    QP_FILES,    /* bytes under a relative path, such as config.json */
    QP_SECTION_END
} qp_section;

/* ---- Writing ---- */

typedef struct qp_writer qp_writer;

typedef enum qp_compression {
    QP_COMPRESS_AUTO, /* LZ4 where it saves an eighth or more */
    QP_COMPRESS_LZ4,
    QP_COMPRESS_NONE
} qp_compression;

typedef struct qp_writer_options {
    size_t size;
    qp_compression compression;
    bool keep_existing; /* fail rather than replace a file */
} qp_writer_options;

/* Writes to a temporary file beside `path`, which stays as it is until qp_writer_commit. */
QP_API qp_status qp_writer_open(const char *path, const qp_writer_options *options, qp_writer **out,
                                qp_error *error);
/* The calls that add something have finished with the caller's memory when they return. */
QP_API qp_status qp_writer_add_tensor(qp_writer *writer, const char *name, const qp_tensor *tensor,
                                      qp_error *error);
/* Stores the array as it is, bit for bit. */
QP_API qp_status qp_writer_add_array(qp_writer *writer, const char *name, const qp_array *array,
                                     qp_error *error);
/* Gives the tensor already added as `target` a second name. */
QP_API qp_status qp_writer_add_tie(qp_writer *writer, const char *name, const char *target,
                                   qp_error *error);
/* Adds to QP_METADATA or QP_FILES. */
QP_API qp_status qp_writer_add_bytes(qp_writer *writer, qp_section section, const char *name,
                                     const void *bytes, size_t nbytes, qp_error *error);
/* Syncs the file and renames it into place. It fails if an earlier write did. */
QP_API qp_status qp_writer_commit(qp_writer *writer, qp_error *error);
/* Removes the temporary file unless it was committed. */
QP_API void qp_writer_free(qp_writer *writer);

/* ---- Reading: every read is checked, and copies into memory that the caller owns ---- */

typedef struct qp_file qp_file;

/* One line of the index, valid until the file is freed. */
typedef struct qp_entry {
    const char *name;
    int bits; /* 0 for anything but a packed tensor */
    bool is_signed;
    qp_dtype dtype; /* the source's type if packed; QP_UINT8 for metadata and files */
    int ndim;
    const int64_t *shape;
    int64_t size;                   /* elements */
    const struct qp_entry *tied_to; /* the earlier entry that this is another name for, or NULL */
} qp_entry;

/* Reads only the index. */
QP_API qp_status qp_file_open(const char *path, qp_file **out, qp_error *error);
QP_API void qp_file_free(qp_file *file);

QP_API size_t qp_file_count(const qp_file *file, qp_section section);
/* NULL past the end. */
QP_API const qp_entry *qp_file_entry(const qp_file *file, qp_section section, size_t position);
QP_API qp_status qp_file_find(const qp_file *file, qp_section section, const char *name,
                              const qp_entry **out, qp_error *error);

/* The calls below take an entry of this file. */

typedef struct qp_load_options {
    size_t size;
    const char *device; /* for a tensor or an array; NULL for "cpu" */
} qp_load_options;

/* Reads a packed tensor. */
QP_API qp_status qp_file_read_tensor(const qp_file *file, const qp_entry *entry,
                                     const qp_load_options *options, qp_tensor **out,
                                     qp_error *error);
/* Reads any other entry into `nbytes` = size * qp_dtype_size(dtype) bytes. */
QP_API qp_status qp_file_read(const qp_file *file, const qp_entry *entry,
                              const qp_load_options *options, void *out, size_t nbytes,
                              qp_error *error);
/* Reads an entry of any kind and discards it. */
QP_API qp_status qp_file_verify(const qp_file *file, const qp_entry *entry, qp_error *error);

typedef struct qp_details {
    size_t size;          /* set by the caller, as in option structs */
    qp_dtype value_dtype; /* as qp_tensor_value_dtype, or an array's own type */
    int64_t group_size;
    int64_t stored_bytes; /* its datasets on disk, parameters and checksums included */
    bool compressed;
    qp_quality quality;
} qp_details;

/* Describes a tensor from its checked attributes, without reading its data. */
QP_API qp_status qp_file_details(const qp_file *file, const qp_entry *entry, qp_details *out,
                                 qp_error *error);

#endif
