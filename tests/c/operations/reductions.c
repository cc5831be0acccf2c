#include "lines.h"

/* Takes in element i of a line. */
static void step(qp_reduction name, wide x, int64_t i, wide *so_far, wide *index) {
    bool is_least = name == QP_MIN || name == QP_ARGMIN;
    if (name == QP_SUM || name == QP_MEAN)
        *so_far += x;
    else if (name == QP_PRODUCT)
        *so_far = times(*so_far, x);
    else if (name == QP_COUNT_NONZERO)
        *so_far += x != 0;
    else if (name == QP_ANY || name == QP_ALL)
        *so_far = name == QP_ANY ? *so_far || x : *so_far && x;
    else if (i == 0 || (is_least ? x < *so_far : x > *so_far)) {
        *so_far = x;
        *index = i;
    }
}

static plain input_for(qp_reduction name) {
    code_type type = random_type();
    plain values = random_values(random_extent(0), type);
    /* Otherwise nearly every long product is zero or too large. */
    int rarity = name == QP_PRODUCT && one_in(2) ? (int)between(1, values.size + 1) : 1;
    for (int64_t i = 0; rarity > 1 && i < values.size; i++)
        if (!one_in(rarity))
            values.at[i] = type.is_signed && (type.bits == 1 || one_in(2)) ? -1 : 1;
    return with_tensor(values, type);
}

/* Gives the values, and then the indices. */
static void reduce(qp_reduction name, const plain *input, lines all, plain *out) {
    out[0] = zeros(replaced(input->shape, all.first, all.end, 0, NULL));
    out[1] = zeros(out[0].shape);
    for (int64_t line = 0; line < out[0].size; line++) {
        wide *so_far = &out[0].at[line];
        *so_far = name == QP_PRODUCT || name == QP_ALL;
        for (int64_t i = 0; i < all.length; i++)
            step(name, input->at[place_in(all, all.length, line, i)], i, so_far, &out[1].at[line]);
        *so_far /= name == QP_MEAN && all.length ? all.length : 1;
    }
    if (!all.length && name >= QP_MIN && name <= QP_MEAN)
        out[0] = out[1] = failure(QP_ERROR_ARGUMENT);
}

void check_reduce(int name) {
    plain input = input_for(name), both[2];
    lines all = random_lines(input.shape);
    reduce(name, &input, all, both);
    EXPECT(both[name == QP_ARGMIN || name == QP_ARGMAX],
           qp_reduce(name, input.tensor, all.axis, how, results, &error));
}

void check_reduce_with_indices(int name) {
    plain input = input_for(name), both[2];
    lines all = random_lines(input.shape);
    reduce(name, &input, all, both);
    EXPECT_ALL(both, 2,
               qp_reduce_with_indices(name, input.tensor, all.axis, results, results + 1, &error));
}

void check_scan(int name) {
    plain input = input_for(name);
    lines all = random_lines(input.shape);
    plain expected = zeros(with_length(input.shape, all, all.length));
    for (int64_t line = 0; line < all.outer * all.inner; line++) {
        wide so_far = name == QP_PRODUCT, index;
        for (int64_t i = 0; i < all.length; i++) {
            int64_t at = place_in(all, all.length, line, i);
            step(name, input.at[at], i, &so_far, &index);
            expected.at[at] = so_far;
        }
    }
    EXPECT(expected, qp_scan(name, input.tensor, all.axis, how, results, &error));
}

void check_histogram(int variant) {
    (void)variant;
    code_type type = {(int)between(1, one_in(2) ? 5 : 12), one_in(2)};
    plain input = random_values(random_extent(0), type);
    wide shift = one_in(2) ? 0 : random_value((code_type){(int)between(1, 62), true});
    for (int64_t i = 0; i < input.size; i++)
        input.at[i] += shift;
    input = shift ? with_any_tensor(input) : with_tensor(input, type);
    wide low = least_of(type) + shift - (one_in(2) ? 0 : between(-1, 9));
    int64_t bins =
        (int64_t)(greatest_of(type) + shift - low) + 1 + (one_in(2) ? 0 : between(-1, 9));
    plain expected = zeros((extent){1, {bins}});
    for (int64_t i = 0; i < input.size; i++)
        if (input.at[i] < low || input.at[i] >= low + bins)
            expected.status = QP_ERROR_INDEX;
        else
            expected.at[input.at[i] - low]++;
    EXPECT(expected, qp_histogram(input.tensor, scalar_operand(low), bins, how, results, &error));
}
