/* A feed hands out the elements of an array or a file in pieces: row-major, little-endian and
 * aligned. Kernels then need no strides, and a tensor need not fit in memory. */
#ifndef QP_CORE_FEED_H
#define QP_CORE_FEED_H

#include "core/shape.h"
#include "core/spill.h"

/* How much a consumer asks for at a time. */
enum { QP_SLAB_BYTES = 16 << 20 };

typedef struct qp_feed qp_feed;

struct qp_feed {
    const qp_backend *backend; /* where the elements are */
    qp_dtype dtype;
    qp_shape shape;
    /* Elements first to first + count - 1, valid until the next read. */
    qp_status (*read)(qp_feed *feed, int64_t first, int64_t count, const void **out,
                      qp_error *error);
    bool is_direct;  /* a read of any length costs nothing */
    qp_spill *spill; /* optional: for what is made from the elements */
    void *scratch;
    size_t scratch_size;
};

/* The elements in one read. */
int64_t qp_feed_slab(const qp_feed *feed);
/* Makes `scratch` hold `count` elements. Its contents are lost. */
qp_status qp_feed_reserve(qp_feed *feed, int64_t count, qp_error *error);

typedef struct qp_array_feed {
    qp_feed feed;
    qp_array array;
    int64_t held_first, held_count; /* what `scratch` has, since passes start over */
    qp_storage *copy;               /* of an array on a GPU that is not plain */
} qp_array_feed;

/* Checks the array, whose memory, shape and strides must outlive the feed. */
qp_status qp_array_feed_init(qp_array_feed *feed, const qp_array *array, qp_error *error);
/* The same, but the array may be on a GPU. Such a feed is direct. */
qp_status qp_array_feed_anywhere(qp_array_feed *feed, const qp_array *array, qp_error *error);
void qp_array_feed_drop(qp_array_feed *feed);

#endif
