#include "order.h"

/* m, n and k, with a product of up to some times the trial's size. */
static void random_sizes(int64_t *sizes) {
    struct trial whole = trial;
    trial.size *= 8;
    extent shape;
    do
        shape = random_extent(3);
    while (shape.ndim != 3 || shape.dims[0] * shape.dims[1] > whole.size + 40 ||
           (shape.dims[0] + shape.dims[1]) * shape.dims[2] > 2 * whole.size + 80);
    memcpy(sizes, shape.dims, 3 * sizeof *sizes);
    trial = whole;
}

/* The terms can pass 128 bits, so they are summed in three columns of 32. */
static wide dot(const wide *a, const wide *b, int64_t b_step, int64_t length) {
    wide columns[3] = {0};
    for (int64_t i = 0; i < length; i++) {
        wide x = a[i], y = b[i * b_step];
        columns[0] += (wide)(uint32_t)x * (uint32_t)y;
        columns[1] += (uint32_t)x * (y >> 32) + (x >> 32) * (uint32_t)y;
        columns[2] += (x >> 32) * (y >> 32);
    }
    columns[1] += columns[0] >> 32;
    columns[2] += columns[1] >> 32;
    return times(columns[2], (wide)1 << 64) + ((uint64_t)columns[1] << 32 | (uint32_t)columns[0]);
}

void check_matmul(int variant) {
    (void)variant;
    int64_t sizes[3];
    random_sizes(sizes);
    bool a_is_vector = one_in(8), b_is_vector = one_in(8);
    int64_t m = a_is_vector ? 1 : sizes[0], n = b_is_vector ? 1 : sizes[1], k = sizes[2];
    extent batch = {trial.size > 10000 ? 0 : (int)below(3), {between(1, 3), between(1, 4)}};
    extent a_batch = a_is_vector ? (extent){0} : b_is_vector || one_in(2) ? batch : shrunk(batch);
    extent b_batch = b_is_vector ? (extent){0}
                     : size_of(a_batch) == size_of(batch) && a_batch.ndim == batch.ndim
                         ? shrunk(batch)
                         : batch;
    batch.ndim = a_is_vector && b_is_vector ? 0 : batch.ndim;
    plain a = random_input(replaced(a_batch, a_batch.ndim, a_batch.ndim, 2 - a_is_vector,
                                    (int64_t[]){m, k} + a_is_vector));
    plain b = random_input(
        replaced(b_batch, b_batch.ndim, b_batch.ndim, 2 - b_is_vector, (int64_t[]){k, n}));
    plain expected = zeros(replaced(batch, batch.ndim, batch.ndim, 2 - a_is_vector - b_is_vector,
                                    (int64_t[]){m, n} + a_is_vector));
    for (int64_t i = 0; i < expected.size; i++) {
        int64_t row = broadcast_element(a_batch, batch, i / n / m) * m + i / n % m;
        int64_t column = broadcast_element(b_batch, batch, i / n / m) * k * n + i % n;
        expected.at[i] = k ? dot(a.at + row * k, b.at + column, n, k) : 0;
    }
    EXPECT(expected, qp_matmul(a.tensor, b.tensor, how, results, &error));
}

void check_hamming(int finds_nearest) {
    int64_t sizes[3];
    random_sizes(sizes);
    int64_t m = sizes[0], n = sizes[1], k = sizes[2];
    plain a = random_input((extent){2, {m, k}});
    code_type type = one_in(2) ? a.type : random_type();
    plain b = with_tensor(random_values((extent){2, {n, k}}, type), type);
    plain distances = zeros((extent){2, {m, n}});
    for (int64_t i = 0; i < distances.size; i++)
        for (int64_t at = 0; at < k; at++)
            distances.at[i] += a.at[i / n * k + at] != b.at[i % n * k + at];
    if (!finds_nearest) {
        EXPECT(distances, qp_hamming(a.tensor, b.tensor, how, results, &error));
        return;
    }
    int64_t keep = below((one_in(2) ? n : n / 16) + 1);
    plain both[] = {zeros((extent){2, {m, keep}}), zeros((extent){2, {m, keep}})};
    for (int64_t row = 0; row < m; row++)
        sort_line(distances.at + row * n, n, false, keep, 1, both[0].at + row * keep,
                  both[1].at + row * keep);
    EXPECT_ALL(both, 2, qp_hamming_nearest(a.tensor, b.tensor, keep, results, results + 1, &error));
}
