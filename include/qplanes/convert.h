/* Whole models, from and to other formats. */
#ifndef QPLANES_CONVERT_H
#define QPLANES_CONVERT_H

#include <qplanes/codec.h>
#include <qplanes/file.h>

/* Called between pieces of work, on the caller's thread, with the tensor at hand and the share
 * done from 0 to 1. Returning false ends the call with QP_ERROR_CANCELLED. */
typedef struct qp_progress {
    bool (*report)(void *context, const char *tensor, double done);
    void *context;
} qp_progress;

/* A model's tensors, metadata and companion files. Tensors are read when they are needed. */
typedef struct qp_source qp_source;

/* Opens a safetensors, GGUF, .npy or .npz file, a shard index, or a Hugging Face folder. */
QP_API qp_status qp_source_open(const char *path, qp_source **out, qp_error *error);

typedef struct qp_named_array {
    const char *name;
    qp_array array;
} qp_named_array;

/* The arrays must outlive the source. Those that view the same memory in the same way are tied. */
QP_API qp_status qp_source_from_arrays(const qp_named_array *arrays, size_t count, qp_source **out,
                                       qp_error *error);
/* Whether `path` is a file that the source reads, which an output must not replace. */
QP_API bool qp_source_reads(const qp_source *source, const char *path);
QP_API size_t qp_source_tensor_count(const qp_source *source);
/* The bytes of a tensor in the source, or 0 past the end. */
QP_API int64_t qp_source_tensor_nbytes(const qp_source *source, size_t position);
QP_API void qp_source_free(qp_source *source);

#define QP_KEEP 0

/* The first rule that matches a tensor decides, and a rule that matches none is an error.
 * A width leaves norms, biases and tiny tensors as they are, unless they are all that it matches.
 */
typedef struct qp_rule {
    const char *pattern; /* a tensor's name, or a shell pattern */
    double bits;         /* as `bits`, or as `bpw` if the options have one; or QP_KEEP */
} qp_rule;

typedef struct qp_model_options {
    size_t size;
    const qp_quantize_options *quantize;
    const qp_rule *rules;
    size_t rule_count;
    qp_progress progress;
    /* For sharing the work: only these tensors, and whether to leave out metadata and files. */
    const qp_interval *part;
    bool tensors_only;
} qp_model_options;

/* These four add all of a source or file to a writer. After a failure, the writer cannot be
 * committed. */

/* Quantizes the weights, and keeps norms, biases, integers and tiny tensors as they are.
 * Refuses a model that is already quantized. */
QP_API qp_status qp_quantize_model(const qp_source *source, const qp_model_options *options,
                                   qp_writer *writer, qp_error *error);
/* Packs bools and integers into the fewest planes, and keeps the rest. `progress` may be NULL. */
QP_API qp_status qp_pack_model(const qp_source *source, const qp_progress *progress,
                               qp_writer *writer, qp_error *error);
/* Keeps a GGUF file's codes, parameters and header exactly. `progress` may be NULL. */
QP_API qp_status qp_import_model(const qp_source *source, const qp_progress *progress,
                                 qp_writer *writer, qp_error *error);
/* Copies a file with only the planes that `max_bits` would load. `progress` may be NULL. */
QP_API qp_status qp_trim_model(const qp_file *file, int max_bits, const qp_progress *progress,
                               qp_writer *writer, qp_error *error);

typedef struct qp_export_options {
    size_t size;
    qp_dtype dtype;     /* for quantized tensors; the default is each one's source type */
    bool keep_existing; /* fail rather than replace a file */
    qp_progress progress;
    int max_bits; /* as in qp_load_options */
} qp_export_options;

/* Writes decoded values: one file if `path` ends in .safetensors, or else a folder with
 * model.safetensors and the companion files. Other files in that folder are left alone.
 * A path that ends in .gguf gets back the file that the model was imported from. */
QP_API qp_status qp_export(const qp_file *file, const char *path, const qp_export_options *options,
                           qp_error *error);

typedef struct qp_compared {
    bool is_present;
    int ndim;
    const int64_t *shape;
    int64_t size, stored_bytes;
} qp_compared;

/* Two NaNs are equal here. A NaN and a number are infinitely far apart. */
typedef struct qp_difference {
    const char *name;
    qp_compared sides[2];
    bool is_measured; /* both have it, with one shape */
    double rmse, largest_error;
    double relative_error; /* the RMSE over the first's RMS */
} qp_difference;

/* `found` is valid during the call. An error ends the comparison. */
typedef qp_status qp_difference_user(void *context, const qp_difference *found, qp_error *error);

/* Compares the values of each tensor in two qplanes files, or paths that qp_source_open takes.
 * `progress` may be NULL. */
QP_API qp_status qp_compare_models(const char *first, const char *second,
                                   const qp_progress *progress, qp_difference_user *use,
                                   void *context, qp_error *error);

#endif
