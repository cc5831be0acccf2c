/* An operation that picks elements is described by where each of its items lies in the tensor. */
#ifndef QP_TESTS_PLACES_H
#define QP_TESTS_PLACES_H

#include "harness.h"

static inline plain picked(const plain *input, plain places) {
    plain items = zeros(places.shape);
    items.status = places.status;
    items.type = input->type;
    for (int64_t i = 0; !places.status && i < places.size; i++)
        items.at[i] = input->at[places.at[i]];
    return items;
}

typedef struct {
    qp_operand values;
    qp_overflow overflow;
    plain expected;
} writing;

/* Values to write to the places, and the whole target afterwards. */
static inline writing random_writing(const plain *target, plain places, qp_update update) {
    extent shape = one_in(6) ? (extent){0} : shrunk(places.shape);
    code_type type = one_in(2) ? target->type : random_type();
    plain values = random_values(shape, type);
    writing w = {{0}, (qp_overflow)below(3), zeros(target->shape)};
    if (size_of(shape) <= target->size && arenas[0].view == target->tensor && one_in(4)) {
        int64_t first = below(arenas[0].contents.size - size_of(shape) + 1);
        w.values = qp_of(view_in(arenas, first, shape));
        memcpy(values.at, arenas[0].contents.at + first, values.size * sizeof(wide));
    } else {
        w.values = shape.ndim || one_in(2) ? qp_of(with_tensor(values, type).tensor)
                                           : scalar_operand(values.at[0]);
    }
    memcpy(w.expected.at, target->at, target->size * sizeof(wide));
    w.expected.status = places.status;
    /* Every value to assign must fit, even one that another overwrites. */
    for (int64_t i = 0; update == QP_ASSIGN && !w.expected.status && i < values.size; i++)
        if (!narrow_to(&(wide){values.at[i]}, target->type, w.overflow))
            w.expected.status = QP_ERROR_OVERFLOW;
    for (int64_t i = 0; !places.status && i < places.size; i++) {
        wide *old = &w.expected.at[places.at[i]];
        wide value = values.at[broadcast_element(shape, places.shape, i)];
        bool is_kept =
            update == QP_UPDATE_MIN ? *old < value : update == QP_UPDATE_MAX && *old > value;
        *old = update == QP_UPDATE_ADD        ? *old + value
               : update == QP_UPDATE_MULTIPLY ? times(*old, value)
               : is_kept                      ? *old
                                              : value;
    }
    return w;
}

/* Makes one call or the other. The writing one passes `w.values` and `w.overflow`. */
#define EXPECT_ACCESS(variant, input, places, read, write)                                         \
    do {                                                                                           \
        if ((variant) == READS) {                                                                  \
            plain items = picked(&(input), places);                                                \
            EXPECT(items, read);                                                                   \
        } else {                                                                                   \
            writing w = random_writing(&(input), places, variant);                                 \
            EXPECT_WRITE(input, w.expected, w.overflow, write);                                    \
        }                                                                                          \
    } while (0)

#endif
