#ifndef QP_TESTS_ORDER_H
#define QP_TESTS_ORDER_H

#include "harness.h"

/* Rows of values, and which way to order them. */
typedef struct {
    const wide *at;
    int64_t width;
    bool descending;
} rows;

static inline int compare_rows(const rows *all, int64_t a, int64_t b) {
    for (int64_t i = 0; i < all->width; i++) {
        wide x = all->at[a * all->width + i], y = all->at[b * all->width + i];
        if (x != y)
            return (x < y) != all->descending ? -1 : 1;
    }
    return 0;
}

static inline int compare_stably(const void *left, const void *right, void *all) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    int order = compare_rows(all, a, b);
    return order ? order : (a > b) - (a < b);
}

/* The caller frees it. */
static inline int64_t *order_of(rows all, int64_t count) {
    int64_t *order = allocate(count * sizeof *order);
    for (int64_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, compare_stably, &all);
    return order;
}

/* Writes the first `keep` of a line's order, `step` apart. */
static inline void sort_line(const wide *line, int64_t length, bool descending, int64_t keep,
                             int64_t step, wide *values, wide *indices) {
    int64_t *order = order_of((rows){line, 1, descending}, length);
    for (int64_t i = 0; i < keep; i++) {
        values[i * step] = line[order[i]];
        indices[i * step] = order[i];
    }
    free(order);
}

#endif
