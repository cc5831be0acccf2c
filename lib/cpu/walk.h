/* Steps through some of a copy's axes in row-major order. */
#ifndef QP_CPU_WALK_H
#define QP_CPU_WALK_H

#include "cpu/bit_runs.h"

typedef struct {
    int ndim;
    const qp_axis *axes;
    int64_t index[QP_MAX_AXES + 1];
    int64_t from, to;
} walk;

QP_INLINE int64_t walk_length(const qp_axis *axes, int ndim) {
    int64_t length = 1;
    for (int i = 0; i < ndim; i++)
        length *= axes[i].length;
    return length;
}

QP_INLINE void walk_start(walk *w, const qp_axis *axes, int ndim, int64_t position) {
    w->ndim = ndim;
    w->axes = axes;
    w->from = w->to = 0;
    for (int i = ndim - 1; i >= 0; i--) {
        w->index[i] = position ? position % axes[i].length : 0;
        position = position ? position / axes[i].length : 0;
        w->from += w->index[i] * axes[i].from;
        w->to += w->index[i] * axes[i].to;
    }
}

/* Returns false, back at the start, after the last position. */
QP_INLINE bool walk_on(walk *w) {
    for (int i = w->ndim - 1; i >= 0; i--) {
        const qp_axis *axis = &w->axes[i];
        w->from += axis->from;
        w->to += axis->to;
        if (++w->index[i] < axis->length)
            return true;
        w->index[i] = 0;
        w->from -= axis->from * axis->length;
        w->to -= axis->to * axis->length;
    }
    return false;
}

#endif
