/* Where a tensor's elements lie: in its planes, and among its groups. Kernels need no more. */
#ifndef QP_CORE_PLANES_H
#define QP_CORE_PLANES_H

#include "core/dtype.h"

#define QP_MAX_LEVEL_BITS 8

/* Element i of plane p is bit 7 - k % 8 of base[p * stride + k / 8], where k = offset + i. */
typedef struct qp_planes {
    uint8_t *base;
    int64_t stride, offset;
    qp_code_type type;
} qp_planes;

/* The same planes, counted from element `first`. */
QP_INLINE qp_planes qp_planes_from(qp_planes planes, int64_t first) {
    planes.offset += first;
    return planes;
}

/* `count` planes from plane `lowest` up. They are signed if they include the sign plane. */
QP_INLINE qp_planes qp_planes_select(qp_planes planes, int lowest, int count) {
    planes.base += lowest * planes.stride;
    planes.type.is_signed &= lowest + count == planes.type.bits;
    planes.type.bits = count;
    return planes;
}

/* How elements fall into groups, which are numbered in row-major order. */
typedef struct qp_grouping {
    int axis;
    int64_t size; /* 0 without groups */
    int64_t columns;
    int64_t shape[2]; /* rows, and groups per row */
} qp_grouping;

QP_INLINE int64_t qp_group_count(const qp_grouping *groups) {
    return groups->shape[0] * groups->shape[1];
}

/* The first element of a group. One past the last group gives the tensor's size. */
QP_INLINE int64_t qp_group_start(const qp_grouping *groups, int64_t group) {
    return group / groups->shape[1] * groups->columns + group % groups->shape[1] * groups->size;
}

QP_INLINE int64_t qp_group_of(const qp_grouping *groups, int64_t element) {
    return element / groups->columns * groups->shape[1] + element % groups->columns / groups->size;
}

#endif
