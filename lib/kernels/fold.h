/* How the elements of a line combine. */
#ifndef QP_KERNELS_FOLD_H
#define QP_KERNELS_FOLD_H

#include "core/jobs.h"
#include "kernels/codes.h"

/* The result for some elements of a line, and for an extreme, where it is. */
typedef struct {
    qp_wide value;
    int64_t index;
} partial;

/* The rows of the job's [outer * length, inner] elements that make one row of its result. */
typedef struct {
    int64_t first, count;
} row_range;

QP_INLINE int64_t result_rows(const qp_fold_job *job) {
    return job->lines.outer * qp_max(job->segments, 1);
}

QP_INLINE row_range rows_of(const qp_fold_job *job, int64_t row) {
    if (!job->segments)
        return (row_range){row * job->lines.length, job->lines.length};
    int64_t segment = row % job->segments;
    int64_t start = segment ? (int64_t)load_code(job->ends, segment - 1) : 0;
    return (row_range){row / job->segments * job->lines.length + start,
                       (int64_t)load_code(job->ends, segment) - start};
}

/* A product of a value within a tensor's types and one within the job's. */
QP_INLINE qp_wide times(const qp_fold_job *job, qp_wide a, qp_wide b) {
    if (!job->clamps)
        return (qp_wide)((unsigned __int128)a * (unsigned __int128)b);
    qp_bounds limits = qp_type_bounds(job->out.type);
    if (qp_bit_length(a < 0 ? -a : a) + qp_bit_length(b < 0 ? -b : b) > 126)
        return (a < 0) == (b < 0) ? limits.high : limits.low;
    return qp_wide_max(qp_wide_min(a * b, limits.high), limits.low);
}

/* `later` is for the elements after those of `so_far`. */
QP_INLINE partial combine(const qp_fold_job *job, partial so_far, partial later) {
    switch (job->reduction) {
    case QP_SUM: return (partial){so_far.value + later.value, 0};
    case QP_PRODUCT: return (partial){times(job, so_far.value, later.value), 0};
    case QP_MIN: return later.value < so_far.value ? later : so_far;
    default: return later.value > so_far.value ? later : so_far;
    }
}

/* What leaves any element as it is. */
QP_INLINE partial identity(const qp_fold_job *job) {
    qp_bounds bounds = qp_type_bounds(job->in.type);
    return (partial){job->reduction == QP_MIN   ? bounds.high
                     : job->reduction == QP_MAX ? bounds.low
                                                : job->reduction == QP_PRODUCT,
                     0};
}

#endif
