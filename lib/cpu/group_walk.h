/* Steps from group to group without dividing. */
#ifndef QP_CPU_GROUP_WALK_H
#define QP_CPU_GROUP_WALK_H

#include "core/tensor.h"

typedef struct group_walk {
    int64_t size, columns;
    int64_t left_in_group, left_in_row;
    int passed; /* groups */
} group_walk;

QP_INLINE group_walk walk_from(const qp_grouping *groups, int64_t element) {
    int64_t column = element % groups->columns, left_in_row = groups->columns - column;
    return (group_walk){groups->size, groups->columns,
                        qp_min(groups->size - column % groups->size, left_in_row), left_in_row, 0};
}

/* Moves on by elements that finish `groups` groups, within one row. */
QP_INLINE void walk_on(group_walk *walk, int64_t elements, int groups) {
    walk->left_in_row -= elements;
    if (!walk->left_in_row)
        walk->left_in_row = walk->columns;
    walk->left_in_group =
        groups ? qp_min(walk->size, walk->left_in_row) : walk->left_in_group - elements;
    walk->passed += groups;
}

#endif
