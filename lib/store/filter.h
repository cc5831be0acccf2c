/* The compression filters, as HDF5 has registered them. */
#ifndef QP_STORE_FILTER_H
#define QP_STORE_FILTER_H

#include <qplanes/codec.h>

#include "core/common.h"

typedef struct qp_filter {
    qp_compression compression;
    int id;
    const char *name;
    unsigned setting;   /* the one value that HDF5's plugin takes */
    int64_t most_ratio; /* one stored byte never decodes to more */
    /* The chunk's length is 0 if it would not fit `capacity`. It can only run out of memory. */
    qp_status (*encode)(const void *bytes, size_t nbytes, void *chunk, size_t capacity,
                        size_t *length);
    /* QP_ERROR_FORMAT unless the chunk is well formed and decodes to exactly `nbytes`. */
    qp_status (*decode)(const void *chunk, size_t length, void *bytes, size_t nbytes);
    /* What a chunk says that it decodes to, or 0. */
    size_t (*claimed_size)(const void *chunk, size_t length);
} qp_filter;

extern const qp_filter qp_lz4_filter, qp_zstd_filter;

/* NULL for any other. */
const qp_filter *qp_filter_with_id(int id);
/* Without a registered filter, a file holds no filter name, and h5repack crashes on it. */
void qp_register_filters(void);

/* A filter's framing adds a little to a chunk that does not shrink. */
QP_INLINE size_t qp_longest_chunk(size_t nbytes) {
    return nbytes * 2 + 64;
}

#endif
