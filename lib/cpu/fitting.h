/* What the quantizer's kernels need of their includer. */
#ifndef QP_CPU_FITTING_H
#define QP_CPU_FITTING_H

#include "cpu/cpu.h"

/* A total is a thread's own, or is under a lock. */
QP_INLINE void total_add(int64_t *total, int64_t value) {
    *total += value;
}

QP_INLINE void total_min(int64_t *least, int64_t value) {
    *least = qp_min(*least, value);
}

QP_INLINE void total_max(int64_t *greatest, int64_t value) {
    *greatest = qp_max(*greatest, value);
}

#endif
