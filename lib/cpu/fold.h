/* What the loops behind the fold primitive share. */
#ifndef QP_CPU_FOLD_H
#define QP_CPU_FOLD_H

#include "cpu/bit_runs.h"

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
    qp_wide product;
    if (__builtin_mul_overflow(a, b, &product))
        return (a < 0) == (b < 0) ? limits.high : limits.low;
    return qp_wide_max(qp_wide_min(product, limits.high), limits.low);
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

/* An element as cpu_unpack_tile leaves it in 64 bits. */
QP_INLINE qp_wide widen(uint64_t lane, bool is_signed) {
    return is_signed ? (qp_wide)(int64_t)lane : (qp_wide)lane;
}

/* Packs values of up to 128 planes, which come as their two halves. */
QP_INLINE void pack_halves(const uint64_t *low, const uint64_t *high, int count, qp_planes out) {
    int bits = out.type.bits;
    cpu_pack_tile(low, sizeof *low, count, qp_planes_select(out, 0, (int)qp_min(bits, 64)));
    if (bits > 64)
        cpu_pack_tile(high, sizeof *high, count, qp_planes_select(out, 64, bits - 64));
}

enum { MOST_PIECES = 64 };

#define cpu_reduce_pieces ON_TARGET(reduce_pieces)
#define cpu_scan_rows ON_TARGET(scan_rows)
#define cpu_fold_columns ON_TARGET(fold_columns)

/* Reduces each `piece` elements of a run, in parallel. Indices count from the start of the run. */
void cpu_reduce_pieces(const qp_fold_job *job, row_range run, int64_t piece, partial *out);
/* For an `inner` of 1. */
void cpu_scan_rows(const qp_fold_job *job);
/* For any other. */
void cpu_fold_columns(const qp_fold_job *job);

#endif
