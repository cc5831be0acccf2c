#include "order.h"
#include "lines.h"

void check_sort(int keeps_some) {
    plain input = random_input(random_extent(0));
    lines all = random_lines(input.shape);
    bool descending = one_in(2);
    int64_t keep =
        !keeps_some ? all.length : below((one_in(2) ? all.length : all.length / 16 % 1100) + 1);
    plain both[] = {zeros(with_length(input.shape, all, keep)),
                    zeros(with_length(input.shape, all, keep))};
    plain held = zeros((extent){1, {all.length}});
    both[0].type = input.type;
    for (int64_t line = 0; keep && line < all.outer * all.inner; line++) {
        for (int64_t i = 0; i < all.length; i++)
            held.at[i] = input.at[place_in(all, all.length, line, i)];
        int64_t first = place_in(all, keep, line, 0);
        sort_line(held.at, all.length, descending, keep, all.inner, both[0].at + first,
                  both[1].at + first);
    }
    qp_tensor *tensor = input.tensor;
    if (keeps_some) {
        EXPECT_ALL(both, 2,
                   qp_top_k(tensor, all.axis, keep, descending, results, results + 1, &error));
        return;
    }
    EXPECT_ALL(both, 2, qp_sort(tensor, all.axis, descending, NULL, results, results + 1, &error));
    EXPECT_ALL(both + 1, 1, qp_sort(tensor, all.axis, descending, NULL, NULL, results, &error));
    EXPECT(both[0], qp_sort(tensor, all.axis, descending, how, results, NULL, &error));
}

/* Slices that repeat, or that differ only late. */
static plain input_with_repeats(extent shape, lines all) {
    code_type type = random_type();
    plain values = random_values(shape, type);
    int64_t lines_alike = one_in(2) ? all.outer * all.inner : below(all.outer * all.inner + 1);
    for (int64_t i = 1; i < all.length; i++) {
        int64_t like = one_in(2) ? i : one_in(2) ? i - 1 : below(i);
        for (int64_t line = 0; line < lines_alike; line++)
            values.at[place_in(all, all.length, line, i)] =
                values.at[place_in(all, all.length, line, like)];
    }
    return with_tensor(values, type);
}

void check_unique(int consecutive) {
    extent shape = random_extent(0);
    lines all = random_lines(shape);
    plain input = input_with_repeats(shape, all);
    int64_t width = all.outer * all.inner, length = all.length, count = 0;
    plain slices = zeros((extent){2, {length, width}});
    for (int64_t i = 0; i < slices.size; i++)
        slices.at[i] = input.at[place_in(all, length, i % width, i / width)];
    rows each = {slices.at, width, false};
    int64_t *order = order_of((rows){slices.at, consecutive ? 0 : width, false}, length);
    extent vector = {1, {length}};
    plain expected[] = {
        {.size = 0}, zeros(vector), zeros(all.axis == QP_ALL_AXES ? shape : vector), zeros(vector)};
    for (int64_t i = 0; i < length; i++) {
        if (!i || compare_rows(&each, order[i - 1], order[i]))
            expected[1].at[count++] = order[i];
        expected[2].at[order[i]] = count - 1;
        expected[3].at[count - 1]++;
    }
    free(order);
    expected[1].size = expected[1].shape.dims[0] = expected[3].size = expected[3].shape.dims[0] =
        count;
    expected[0] = zeros(with_length(shape, all, count));
    expected[0].type = input.type;
    for (int64_t i = 0; i < expected[0].size; i++)
        expected[0].at[place_in(all, count, i % width, i / width)] =
            slices.at[expected[1].at[i / width] * width + i % width];
    qp_tensor **outs[4];
    for (int k = 0; k < 4; k++) {
        outs[k] = one_in(3) ? NULL : results + k;
        expected[k] = outs[k] ? expected[k] : (plain){.size = 0};
    }
    EXPECT_ALL(expected, 4,
               qp_unique(input.tensor, all.axis, consecutive,
                         (qp_unique_results){outs[0], outs[1], outs[2], outs[3]}, &error));
}
