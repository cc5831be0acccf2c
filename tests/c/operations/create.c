#include "harness.h"

#include <math.h>

void check_full(int variant) {
    (void)variant;
    plain expected = zeros(random_extent(0)), value = random_input(shrunk(expected.shape));
    bool is_scalar = value.size && one_in(2);
    for (int64_t i = 0; i < expected.size; i++)
        expected.at[i] =
            value.at[is_scalar ? 0 : broadcast_element(value.shape, expected.shape, i)];
    EXPECT(expected, qp_full(expected.shape.ndim, expected.shape.dims,
                             is_scalar ? scalar_operand(value.at[0]) : qp_of(value.tensor), how,
                             results, &error));
}

void check_arange(int variant) {
    (void)variant;
    wide start = random_value(random_type()), step = random_value(random_type());
    int64_t count = one_in(20) ? 0 : between(1, trial.size);
    plain expected = step ? zeros((extent){1, {count}}) : failure(QP_ERROR_ZERO_DIVISION);
    for (int64_t i = 0; i < expected.size; i++)
        expected.at[i] = start + i * step;
    wide stop = start + count * step - (one_in(2) ? 0 : step - (step > 0) + (step < 0));
    EXPECT(expected, qp_arange(scalar_operand(start), scalar_operand(stop), scalar_operand(step),
                               how, results, &error));
}

typedef struct {
    wide low, high;
    double mean, deviation;
} distribution;

static qp_status draw(int kind, distribution d, extent shape, uint64_t seed,
                      const qp_result *options, qp_tensor **out) {
    if (kind == 0)
        return qp_random_uniform(shape.ndim, shape.dims, scalar_operand(d.low),
                                 scalar_operand(d.high + 1), seed, options, out, &error);
    if (kind == 1)
        return qp_random_bernoulli(shape.ndim, shape.dims, d.mean, seed, options, out, &error);
    return qp_random_normal(shape.ndim, shape.dims, d.mean, d.deviation, seed, options, out,
                            &error);
}

/* There is no one right answer: a longer draw must begin the same way, and have the right moments.
 */
void check_random(int kind) {
    code_type type = random_type();
    bool is_whole = one_in(3);
    wide a = is_whole ? least_of(type) : random_value(type),
         b = is_whole ? greatest_of(type) : random_value(type);
    distribution d = {a < b ? a : b, a < b ? b : a, 0, 0};
    double span = (double)(d.high - d.low) + 1, variance = (span * span - 1) / 12;
    d.mean = (span - 1) / 2;
    if (kind == 1) {
        d = (distribution){0, 1, (double)below(11) / 10, 0};
        variance = d.mean * (1 - d.mean);
    } else if (kind == 2) {
        d = (distribution){0, 0, random_normal() * 1000, (double)between(2, 5000)};
        variance = d.deviation * d.deviation + 1.0 / 12;
    }
    plain expected = zeros(random_extent(0));
    uint64_t seed = random_bits();
    qp_tensor *longer;
    REQUIRE(!draw(kind, d, (extent){1, {expected.size + 4000}}, seed, NULL, &longer));
    plain all = values_of(kept(longer));
    double sum = 0, squares = 0, neighbours = 0, last = 0, count = (double)all.size;
    for (int64_t i = 0; i < all.size; i++) {
        REQUIRE(kind == 2 || (all.at[i] >= d.low && all.at[i] <= d.high));
        double offset = (double)(all.at[i] - d.low) - d.mean;
        sum += offset;
        squares += offset * offset;
        neighbours += offset * last;
        last = offset;
    }
    memcpy(expected.at, all.at, expected.size * sizeof(wide));
    free(all.at);
    REQUIRE(fabs(sum) <= 6 * sqrt(variance * count));
    REQUIRE(fabs(squares - variance * count) <= 16 * variance * sqrt(count));
    REQUIRE(fabs(neighbours) <= 6 * variance * sqrt(count));
    EXPECT(expected, draw(kind, d, expected.shape, seed, how, results));
}
