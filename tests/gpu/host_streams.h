/* Streams on the host. Work on the default stream runs at once. On any other it runs as late as a
 * GPU could leave it, when something waits for it, so that a missing wait gives a wrong result. */
#ifndef QP_TESTS_HOST_STREAMS_H
#define QP_TESTS_HOST_STREAMS_H

#include <stddef.h>

typedef void host_work(const void *arguments);

/* It copies the arguments, as a launch does, and returns 0. */
int host_queue(void *stream, host_work *work, const void *arguments, size_t nbytes);
void host_finish(void *stream);

#endif
