/* A random axis, and the lines of elements along it. */
#ifndef QP_TESTS_LINES_H
#define QP_TESTS_LINES_H

#include "harness.h"

typedef struct {
    int axis; /* for the call */
    int first, end;
    int64_t outer, length, inner;
} lines;

static inline lines random_lines(extent shape) {
    lines all = {QP_ALL_AXES, 0, shape.ndim, 0, 0, 0};
    if (shape.ndim && !one_in(5)) {
        all.first = (int)below(shape.ndim);
        all.end = all.first + 1;
        all.axis = either_name(all.first, shape.ndim);
    }
    all.outer = product_of(shape, 0, all.first);
    all.length = product_of(shape, all.first, all.end);
    all.inner = product_of(shape, all.end, shape.ndim);
    return all;
}

/* Where element i of a line is, if lines have that length. */
static inline int64_t place_in(lines all, int64_t length, int64_t line, int64_t i) {
    return (line / all.inner * length + i) * all.inner + line % all.inner;
}

static inline extent with_length(extent shape, lines all, int64_t length) {
    return replaced(shape, all.first, all.end, 1, &length);
}

#endif
