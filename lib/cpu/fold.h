/* What the loops behind the fold primitive share. */
#ifndef QP_CPU_FOLD_H
#define QP_CPU_FOLD_H

#include "cpu/bit_runs.h"
#include "kernels/fold.h"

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
