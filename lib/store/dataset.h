/* One HDF5 dataset, as a run of bytes in row-major order. */
#ifndef QP_STORE_DATASET_H
#define QP_STORE_DATASET_H

#include <qplanes/file.h>

#include "core/feed.h"
#include "store/filter.h"
#include "store/hdf5_access.h"

typedef struct qp_dataset_spec {
    qp_dtype dtype;
    qp_shape shape;
    bool is_text;   /* one string, whose bytes `shape` counts */
    bool is_planes; /* a matrix whose rows lie apart in memory, and have blocks of their own */
} qp_dataset_spec;

QP_INLINE qp_dataset_spec qp_vector_spec(qp_dtype dtype, int64_t length, bool is_text) {
    return (qp_dataset_spec){dtype, qp_shape_of_vector(length), is_text, false};
}

/* A line is a plane, or all of any other dataset. */
QP_INLINE int64_t qp_line_count(const qp_dataset_spec *spec) {
    return spec->is_planes ? spec->shape.dims[0] : 1;
}

QP_INLINE int64_t qp_line_bytes(const qp_dataset_spec *spec) {
    return spec->shape.size / qp_line_count(spec) * (int64_t)qp_dtype_size(spec->dtype);
}

QP_INLINE int64_t qp_block_count(const qp_dataset_spec *spec, int64_t block_size) {
    return qp_line_count(spec) * qp_divide_up(qp_line_bytes(spec), block_size);
}

/* Blocks grow with a line, so that a small read does not spend its time on the list of checksums.
 */
int64_t qp_block_size_for(int64_t line_bytes);

/* Chunks that are each one run of bytes: 1 along the axes before `axis`, and whole after it. */
typedef struct qp_chunking {
    int axis;
    int64_t length;     /* along `axis` */
    int64_t step_bytes; /* of one step along `axis` */
    int64_t per_run;    /* chunks along `axis` */
    int64_t count, nbytes;
} qp_chunking;

typedef struct qp_chunk {
    hsize_t start[QP_MAX_RANK];
    int64_t line, offset, nbytes; /* the part that lies inside the dataset */
} qp_chunk;

qp_chunking qp_chunking_of(const qp_dataset_spec *spec, int axis, int64_t length);
qp_chunk qp_chunk_at(const qp_dataset_spec *spec, const qp_chunking *chunking, int64_t number);

/* ---- Reading ---- */

typedef struct qp_dataset {
    const qp_container *container;
    hid_t handle;
    qp_dataset_spec spec;
    H5D_layout_t layout;
    int64_t address, stored_bytes;
    qp_chunking chunking;
    const qp_filter *filter; /* or NULL */
} qp_dataset;

/* Takes over an open handle, and checks it against `spec` and the file's size.
 * Any float of 16 bits or more matches a spec with QP_NO_DTYPE, and any length matches text of -1.
 */
qp_status qp_dataset_adopt(qp_dataset *dataset, const qp_container *container, hid_t handle,
                           const qp_dataset_spec *spec, qp_error *error);
qp_status qp_dataset_open(qp_dataset *dataset, const qp_container *container, hid_t group,
                          const char *name, const qp_dataset_spec *spec, qp_error *error);
void qp_dataset_close(qp_dataset *dataset);

typedef struct qp_block_checks {
    const uint64_t *checksums;
    int64_t block_size;
} qp_block_checks;

/* The same bytes of some neighbouring lines. */
typedef struct qp_dataset_part {
    int64_t first_line, line_count, offset, nbytes;
} qp_dataset_part;

QP_INLINE qp_dataset_part qp_whole_dataset(const qp_dataset_spec *spec) {
    return (qp_dataset_part){0, qp_line_count(spec), 0, qp_line_bytes(spec)};
}

/* Reads into lines `stride` apart. It reads whole blocks and chunks. `checks` may be NULL. */
qp_status qp_dataset_read_part(const qp_dataset *dataset, qp_dataset_part part, void *out,
                               int64_t stride, const qp_block_checks *checks, qp_error *error);
/* Gives all of a dataset, with the part checked, or NULL if it is not worth mapping or cannot be.
 */
qp_status qp_dataset_map(const qp_dataset *dataset, qp_dataset_part part,
                         const qp_block_checks *checks, qp_storage **out, qp_error *error);
/* What one line takes in the file. */
qp_status qp_dataset_line_size(const qp_dataset *dataset, int64_t line, int64_t *out,
                               qp_error *error);
/* All of a dataset that has one line, unchecked. */
qp_status qp_dataset_read(const qp_dataset *dataset, void *out, qp_error *error);

/* ---- Writing ---- */

/* The bytes to write: from a feed, from another file, or from lines `stride` apart. */
typedef struct qp_dataset_input {
    qp_dataset_spec spec;
    const qp_writer_options *options; /* for compression and keep_going */
    qp_feed *feed;
    const qp_dataset *stored;
    qp_block_checks checks;
    int64_t first_line; /* of the stored dataset */
    const uint8_t *base;
    int64_t stride;
    const qp_storage *storage; /* optional: what `base` lies in */
    bool folds;                /* the other lines at `base` are to be XORed with the last */

    const qp_filter *filter; /* or NULL */
    uint64_t feed_digest;    /* to show that both passes read the same */
} qp_dataset_input;

qp_status qp_check_cancelled(const qp_writer_options *options, qp_error *error);
/* Stores each block's checksum, unless `checksums` is NULL, and fills in the input's last fields.
 * A filter that is set already stays. */
qp_status qp_dataset_scan(qp_dataset_input *input, int64_t block_size, uint64_t *checksums,
                          qp_error *error);
/* The bytes that writing a scanned input would store. */
qp_status qp_dataset_measure(const qp_dataset_input *input, int64_t *out, qp_error *error);
qp_status qp_dataset_write(const qp_container *container, hid_t group, const char *name,
                           const qp_dataset_input *input, qp_error *error);

#endif
