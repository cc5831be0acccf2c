/* Reference-counted memory on a back end. */
#ifndef QP_CORE_STORAGE_H
#define QP_CORE_STORAGE_H

#include "core/error.h"

#include <stdatomic.h>

typedef struct qp_backend qp_backend;

/* A storage has this many spare bytes at each end, so that kernels can load whole vectors at the
 * ends of any view. They trust no bit outside the view. */
enum { QP_STORAGE_MARGIN = 128 };

/* An allocation, and the stream that made it. */
typedef struct qp_block {
    void *bytes, *stream;
} qp_block;

typedef struct qp_storage {
    const qp_backend *backend;
    qp_block block;
    uint8_t *bytes;
    size_t nbytes;
    atomic_long references;
    atomic_bool rewritten; /* since it was made, so the quantizer's record no longer holds */
    size_t mapped;         /* the length of the block, if it is a mapping of a file */
    bool is_spilled;       /* to a temporary file, so it began as zeros */
    uint64_t serial;       /* which no other storage ever has */
    /* Optional, set once and released with it: a faster form of what it holds. */
    struct qp_storage *_Atomic derived;
} qp_storage;

/* The bytes are uninitialised. */
qp_status qp_storage_new(const qp_backend *backend, size_t nbytes, qp_storage **out,
                         qp_error *error);
/* Bytes of a file, which holds their margins too. Writes reach the file only if it `spills`. */
qp_status qp_storage_map(int descriptor, int64_t offset, size_t nbytes, bool spills,
                         qp_storage **out, qp_error *error);
/* Lets the pages of a spilled storage leave memory. */
void qp_storage_evict(const qp_storage *storage);
/* Both accept NULL. */
void qp_storage_retain(qp_storage *storage);
void qp_storage_release(qp_storage *storage);
/* For QP_SCOPED. */
void qp_storage_drop(qp_storage **storage);

#endif
