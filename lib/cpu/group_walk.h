/* Steps from group to group without dividing. */
#ifndef QP_CPU_GROUP_WALK_H
#define QP_CPU_GROUP_WALK_H

#include "core/tensor.h"

typedef struct group_walk {
    int64_t size, columns;
    int64_t left_in_group, left_in_row;
} group_walk;

QP_INLINE group_walk walk_from(const qp_grouping *groups, int64_t element) {
    int64_t column = element % groups->columns;
    return (group_walk){groups->size, groups->columns, groups->size - column % groups->size,
                        groups->columns - column};
}

/* The elements up to the end of the current group. */
QP_INLINE int64_t walk_next(group_walk *walk) {
    int64_t length = qp_min(walk->left_in_group, walk->left_in_row);
    walk->left_in_group = walk->size;
    walk->left_in_row -= length;
    if (!walk->left_in_row)
        walk->left_in_row = walk->columns;
    return length;
}

#endif
