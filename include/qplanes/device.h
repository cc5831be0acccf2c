/* Streams and plain memory on a GPU. A device is "cpu", "cuda" or "cuda:N"; NULL means "cpu".
 *
 * A process uses one GPU: the first that it names, and for "cuda" the thread's current one.
 * Calls on it queue their work and may return before that is done. Arrays on it can be packed,
 * quantized, copied, and given as codes or parameters. */
#ifndef QPLANES_DEVICE_H
#define QPLANES_DEVICE_H

#include <qplanes/base.h>

/* The N of "cuda:N". It fails, with the reason, if that GPU cannot be used. */
QP_API qp_status qp_gpu_number(const char *device, int *out, qp_error *error);

/* The cudaStream_t for this thread's later calls, which is at first the default stream. Memory is
 * freed on the stream that made it, after the work on the thread's own, so both must still exist.
 */
QP_API void qp_set_stream(void *stream);
QP_API void *qp_get_stream(void);
/* Makes later work on `then` wait for the work queued on `first`. */
QP_API qp_status qp_order_streams(void *first, void *then, qp_error *error);
/* Waits for the work on every stream. */
QP_API qp_status qp_wait_for_gpu(qp_error *error);

typedef struct qp_memory qp_memory;

/* Uninitialised bytes, aligned for any type. */
QP_API qp_status qp_memory_new(const char *device, size_t nbytes, qp_memory **out, qp_error *error);
QP_API void *qp_memory_bytes(const qp_memory *memory);
QP_API void qp_memory_free(qp_memory *memory);

/* Copies an array to aligned memory on any device, row-major and little-endian. It has finished
 * with host memory when it returns. */
QP_API qp_status qp_array_copy(const qp_array *array, const char *device, void *out,
                               qp_error *error);

#endif
