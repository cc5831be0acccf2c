/* Host memory. */
#ifndef QP_CORE_MEMORY_H
#define QP_CORE_MEMORY_H

#include "core/error.h"

#define QP_CACHE_LINE 64

/* Uninitialised, aligned to a cache line, and on huge pages when large. Release it with free. */
void *qp_allocate(size_t nbytes);

/* Bytes that grow. A failed append is remembered, so a run of appends needs one check. */
typedef struct qp_buffer {
    char *bytes;
    size_t size, capacity;
    bool failed;
} qp_buffer;

void qp_buffer_append(qp_buffer *buffer, const void *bytes, size_t nbytes);
/* Leaves a NUL after the text, which `size` does not count. */
QP_PRINTF(2) void qp_buffer_print(qp_buffer *buffer, const char *format, ...);
void qp_buffer_drop(qp_buffer *buffer);

#endif
