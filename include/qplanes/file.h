/* Reading and writing qplanes files. Names are UTF-8. */
#ifndef QPLANES_FILE_H
#define QPLANES_FILE_H

#include <qplanes/codec.h>
#include <qplanes/device.h>

/* A file holds four lists, each in the order written and with names of its own. */
typedef enum qp_section {
    QP_TENSORS,
    QP_METADATA, /* UTF-8 text */
    QP_FILES,    /* bytes under a relative path, such as config.json */
    QP_SHARDS, /* the files beside it that hold its tensors, if any; an entry's size counts those */
    QP_SECTION_END
} qp_section;

typedef struct qp_file qp_file;
typedef struct qp_entry qp_entry;

/* From `start` to stop - 1. */
typedef struct qp_interval {
    int64_t start, stop;
} qp_interval;

/* ---- Writing ---- */

typedef struct qp_writer qp_writer;

/* Reads a positive size such as "5GB", "1.5 GiB" or "4096". */
QP_API qp_status qp_parse_size(const char *text, int64_t *out, qp_error *error);

typedef struct qp_writer_options {
    size_t size;
    qp_compression compression;
    bool keep_existing; /* fail rather than replace a file */
    /* Above 0, tensors go to shards of up to this many bytes, and a larger one to its own. */
    int64_t max_shard_size;
    /* Optional. It is called between pieces of work, and false gives QP_ERROR_CANCELLED. */
    bool (*keep_going)(void *context);
    void *context;
} qp_writer_options;

/* Writes to a temporary file beside `path`, which stays as it is until qp_writer_commit. */
QP_API qp_status qp_writer_open(const char *path, const qp_writer_options *options, qp_writer **out,
                                qp_error *error);
/* The same for a change to a file. Its commit keeps every entry that was not added or removed, in
 * its place, and fails if the file was replaced meanwhile. Shards that keep all their tensors stay.
 */
QP_API qp_status qp_writer_update(const char *path, const qp_writer_options *options,
                                  qp_writer **out, qp_error *error);
QP_API qp_status qp_writer_remove(qp_writer *writer, qp_section section, const char *name,
                                  qp_error *error);

/* The calls that add something have finished with the caller's memory when they return. */
QP_API qp_status qp_writer_add_tensor(qp_writer *writer, const char *name, const qp_tensor *tensor,
                                      qp_error *error);
/* Stores the array as it is, bit for bit. */
QP_API qp_status qp_writer_add_array(qp_writer *writer, const char *name, const qp_array *array,
                                     qp_error *error);

/* An array that need not fit in memory. `read` fills `out` with elements in row-major order, about
 * 16 MB at a time and in several passes, on the caller's thread. Its error ends the call. */
typedef struct qp_array_source {
    qp_dtype dtype;
    int ndim;
    const int64_t *shape;
    qp_status (*read)(void *context, int64_t first, int64_t count, void *out, qp_error *error);
    void *context;
} qp_array_source;

/* The default keeps the array as it is. */
typedef struct qp_conversion {
    size_t size;
    const qp_quantize_options *quantize; /* if set, it is quantized */
    bool packs;                          /* or packed, with these two as in qp_pack */
    int bits;
    qp_sign sign;
} qp_conversion;

/* A large result waits in a temporary file, so the disk needs room for it twice. */
QP_API qp_status qp_writer_add_source(qp_writer *writer, const char *name,
                                      const qp_array_source *source, const qp_conversion *how,
                                      qp_error *error);
/* Copies an entry of an open file in pieces, checking it on the way. A tensor keeps its
 * compression, and only the planes that `max_bits` would load; 0 keeps all. */
QP_API qp_status qp_writer_add_copy(qp_writer *writer, const qp_file *file, const qp_entry *entry,
                                    int max_bits, qp_error *error);
/* Takes over a finished file of untied tensors, on the same file system, as the next shard. The
 * writer must have a max_shard_size. The file is moved by the commit, or else removed. */
QP_API qp_status qp_writer_add_shard(qp_writer *writer, const char *path, qp_error *error);
/* Gives the tensor already added as `target` a second name. */
QP_API qp_status qp_writer_add_tie(qp_writer *writer, const char *name, const char *target,
                                   qp_error *error);
/* Adds to QP_METADATA or QP_FILES. */
QP_API qp_status qp_writer_add_bytes(qp_writer *writer, qp_section section, const char *name,
                                     const void *bytes, size_t nbytes, qp_error *error);
/* Syncs the file and renames it into place, after any shards, and then removes the shards of the
 * file that it replaced. It fails if an earlier write did. */
QP_API qp_status qp_writer_commit(qp_writer *writer, qp_error *error);
/* Removes the temporary file unless it was committed. */
QP_API void qp_writer_free(qp_writer *writer);

/* ---- Reading: every read is checked ---- */

/* One line of the index, valid until the file is freed. */
struct qp_entry {
    const char *name;
    int bits; /* 0 for anything but a packed tensor */
    bool is_signed;
    qp_dtype dtype; /* the source's type if packed; QP_UINT8 for metadata and files */
    int ndim;
    const int64_t *shape;
    int64_t size;                   /* elements */
    const struct qp_entry *tied_to; /* the earlier entry that this is another name for, or NULL */
};

/* Reads only the index, and that of each shard. */
QP_API qp_status qp_file_open(const char *path, qp_file **out, qp_error *error);
/* The same, but a shard that is missing or wrong fails only the reads of its own tensors. */
QP_API qp_status qp_file_salvage(const char *path, qp_file **out, qp_error *error);
/* Whether `path` is the file or one of its shards, which an output must not replace. */
QP_API bool qp_file_reads(const qp_file *file, const char *path);
QP_API void qp_file_free(qp_file *file);

QP_API size_t qp_file_count(const qp_file *file, qp_section section);
/* NULL past the end. */
QP_API const qp_entry *qp_file_entry(const qp_file *file, qp_section section, size_t position);
QP_API qp_status qp_file_find(const qp_file *file, qp_section section, const char *name,
                              const qp_entry **out, qp_error *error);

/* The calls below take an entry of this file. */

/* For tensors and arrays. Only the blocks that hold the rows and planes wanted are read. */
typedef struct qp_load_options {
    size_t size;
    const char *device; /* NULL for "cpu" */
    /* A tensor of fixed width gives only this many top planes, and one that folds those that take
     * up to this many bits per weight on disk. Integers, and kept and exactly stored tensors, load
     * whole. Any other tensor with more planes is refused. */
    int max_bits;
    /* An interval of each of the first axes. As in qp_slice, they must not break groups up. */
    int part_axes;
    const qp_interval *part;
    /* On the cpu, large data that is not compressed is checked and then used where it lies. Such a
     * tensor is read-only. If a program changes the file in place, its values change or it crashes.
     */
    bool map;
} qp_load_options;

/* Reads a packed tensor. */
QP_API qp_status qp_file_read_tensor(const qp_file *file, const qp_entry *entry,
                                     const qp_load_options *options, qp_tensor **out,
                                     qp_error *error);
/* Reads any other tensor, text or file into exactly the `nbytes` that its elements take. */
QP_API qp_status qp_file_read(const qp_file *file, const qp_entry *entry,
                              const qp_load_options *options, void *out, size_t nbytes,
                              qp_error *error);
/* The same for a kept tensor, into memory of its own, which can be mapped. */
QP_API qp_status qp_file_read_array(const qp_file *file, const qp_entry *entry,
                                    const qp_load_options *options, qp_memory **out,
                                    qp_error *error);
/* Reads an entry of any kind in pieces, and discards it. */
QP_API qp_status qp_file_verify(const qp_file *file, const qp_entry *entry, qp_error *error);

typedef struct qp_details {
    size_t size;          /* set by the caller, as in option structs */
    qp_dtype value_dtype; /* as qp_tensor_value_dtype, or an array's own type */
    int64_t group_size;
    int64_t stored_bytes;       /* its datasets on disk, parameters and checksums included */
    qp_compression compression; /* of any of its datasets, or QP_COMPRESS_NONE */
    qp_quality quality;
    int64_t shard_bytes;  /* what it counts for against a max_shard_size */
    uint64_t digest;      /* of all that it holds */
    int64_t memory_bytes; /* once loaded, parameters included */
} qp_details;

/* Describes a tensor from its checked attributes, without reading its data. */
QP_API qp_status qp_file_details(const qp_file *file, const qp_entry *entry, qp_details *out,
                                 qp_error *error);
/* Gives the bytes on disk of each of a tensor's `bits` planes. */
QP_API qp_status qp_file_plane_sizes(const qp_file *file, const qp_entry *entry, int64_t *out,
                                     qp_error *error);
/* The size of the file and its shards. */
QP_API int64_t qp_file_nbytes(const qp_file *file);

#endif
