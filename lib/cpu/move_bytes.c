/* Rearranges the bytes of a box. Compilers vectorise these loops where they know the steps. */
#include "cpu/walk.h"

enum { SHORTEST_LOOP = 12, MOST_WOVEN = 4, FEWEST_CROSSING = 5 };

QP_INLINE void move_line(const uint8_t *restrict from, int64_t from_pitch, uint8_t *restrict to,
                         int64_t to_pitch, int64_t length) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < length; i++)
        to[i * to_pitch] = from[i * from_pitch];
}

/* Whole pairs are rewritten, since a vector cannot store every other byte. */
QP_INLINE void move_to_alternate(const uint8_t *restrict from, int64_t from_pitch,
                                 uint8_t *restrict to, int64_t length) {
    for (int64_t i = 0; i < length; i++) {
        uint16_t pair;
        memcpy(&pair, to + 2 * i, sizeof pair);
        pair = (pair & 0xff00) | from[i * from_pitch];
        memcpy(to + 2 * i, &pair, sizeof pair);
    }
}

static void move_any_line(const uint8_t *from, uint8_t *to, qp_axis line) {
    if (line.to == 2 && line.from == 0)
        move_to_alternate(from, 0, to, line.length);
    else if (line.to == 2 && line.from == 1)
        move_to_alternate(from, 1, to, line.length);
    else
        switch (line.to == 1 && line.from < 9 ? line.from : 9) {
        case 0: move_line(from, 0, to, 1, line.length); break;
        case 1: move_line(from, 1, to, 1, line.length); break;
        case 2: move_line(from, 2, to, 1, line.length); break;
        case 3: move_line(from, 3, to, 1, line.length); break;
        case 4: move_line(from, 4, to, 1, line.length); break;
        case 8: move_line(from, 8, to, 1, line.length); break;
        default: move_line(from, line.from, to, line.to, line.length);
        }
}

/* Takes from `count` lines in turn. */
QP_INLINE void weave(const uint8_t *restrict from, int64_t pitch, uint8_t *restrict to,
                     int64_t length, int count) {
    for (int64_t i = 0; i < length; i++)
        for (int line = 0; line < count; line++)
            to[i * count + line] = from[line * pitch + i];
}

/* The source runs `down`, and the target `across`. Each target row is written in whole parts. */
static void cross(const uint8_t *from, uint8_t *to, qp_axis down, qp_axis across) {
    for (int64_t next = 0; next < across.length; next += PART_BYTES) {
        int64_t column = qp_max(qp_min(next, across.length - PART_BYTES), 0);
        for (int64_t row = 0; row < down.length; row += VECTOR_BYTES) {
            vbyte square[PART_BYTES];
#pragma GCC unroll 16
            for (int i = 0; i < PART_BYTES; i++)
                square[i] =
                    vbyte_load(from + qp_min(column + i, across.length - 1) * across.from + row);
            transpose_bytes(square, PART_BYTES, PART_BYTES);
            unsigned rows = (unsigned)qp_min(VECTOR_BYTES, down.length - row);
            for (unsigned i = 0; i < rows; i++)
                memcpy(to + (row + i) * down.to + column,
                       (uint8_t *)&square[i % PART_BYTES] + i / PART_BYTES * PART_BYTES,
                       PART_BYTES);
        }
    }
}

static void move_crossing(const uint8_t *from, uint8_t *to, qp_axis down, qp_axis across) {
    switch (across.length) {
    case 2: weave(from, across.from, to, down.length, 2); break;
    case 3: weave(from, across.from, to, down.length, 3); break;
    case MOST_WOVEN: weave(from, across.from, to, down.length, MOST_WOVEN); break;
    default: cross(from, to, down, across);
    }
}

static qp_axis take_axis(qp_axis *axes, int *ndim, int i) {
    qp_axis taken = axes[i];
    memmove(axes + i, axes + i + 1, (--*ndim - i) * sizeof taken);
    return taken;
}

/* The axis along which the source runs, if crossing it with the last would pay. Otherwise -1. */
static int crossing_axis(const qp_axis *axes, int ndim, bool keeps_gaps) {
    qp_axis last = axes[ndim - 1];
    for (int i = 0; last.to == 1 && last.from != 1 && last.length > 1 && i < ndim - 1; i++) {
        /* What a short row writes past its end, the next must overwrite. */
        bool is_dense = !keeps_gaps && i == ndim - 2 && axes[i].to == last.length;
        if (axes[i].from == 1 && axes[i].length >= FEWEST_CROSSING &&
            (is_dense || last.length >= PART_BYTES))
            return i;
    }
    return -1;
}

void cpu_move_bytes(const uint8_t *from, uint8_t *to, qp_axis *axes, int ndim, bool keeps_gaps) {
    int crossing = crossing_axis(axes, ndim, keeps_gaps), inner = ndim - 1;
    for (int i = ndim - 1; crossing < 0 && i >= 0; i--)
        if (axes[inner].length < SHORTEST_LOOP && axes[i].length > axes[inner].length)
            inner = i;
    qp_axis line = take_axis(axes, &ndim, inner);
    qp_axis down = crossing < 0 ? line : take_axis(axes, &ndim, crossing);
    walk w;
    walk_start(&w, axes, ndim, 0);
    do
        if (crossing < 0)
            move_any_line(from + w.from, to + w.to, line);
        else
            move_crossing(from + w.from, to + w.to, down, line);
    while (walk_on(&w));
}
