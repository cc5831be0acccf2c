/* The parallel loop. */
#ifndef QP_CORE_PARALLEL_H
#define QP_CORE_PARALLEL_H

#include "core/error.h"

typedef void qp_task(void *context, int64_t begin, int64_t end);

/* Runs `task` on each `grain` items of 0..count. The pieces are the same for any thread count.
 * A loop inside another, or beside one from another thread, runs on its caller alone. */
void qp_parallel_for(int64_t count, int64_t grain, qp_task *task, void *context);

typedef qp_status qp_fallible_task(void *context, int64_t begin, int64_t end, qp_error *error);

/* The same, and reports the failure of the earliest piece. */
qp_status qp_parallel_try(int64_t count, int64_t grain, qp_fallible_task *task, void *context,
                          qp_error *error);

#endif
