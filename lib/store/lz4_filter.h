/* The chunks of HDF5's registered filter 32004. */
#ifndef QP_STORE_LZ4_FILTER_H
#define QP_STORE_LZ4_FILTER_H

#include "core/common.h"

enum {
    QP_LZ4_FILTER = 32004,
    /* One byte of LZ4 never decodes to more than this. */
    QP_LZ4_MAX_RATIO = 255
};

/* Returns the chunk's length, or 0 if it would not fit `capacity`. */
size_t qp_lz4_encode(const void *bytes, size_t nbytes, void *chunk, size_t capacity);
/* False unless the chunk is well formed and decodes to exactly `nbytes`. */
bool qp_lz4_decode(const void *chunk, size_t length, void *bytes, size_t nbytes);
/* Without a registered filter, a file holds no filter name, and h5repack crashes on it. */
void qp_lz4_register(void);

#endif
