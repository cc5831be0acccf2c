#include "support.h"

enum { ROWS = 37, COLUMNS = 333, MOST_ACTIVATIONS = 40 * COLUMNS };

static float weights[ROWS * COLUMNS], values[ROWS * COLUMNS], x[MOST_ACTIVATIONS];

static void fill(float *numbers, int count, float pace) {
    for (int i = 0; i < count; i++)
        numbers[i] = sinf((float)(i * i % 9973) * pace);
}

/* The result has a block of its own, so that ASan sees a write past it. */
static void assert_product(const qp_tensor *tensor, int64_t rows, bool first, bool int8) {
    int64_t inputs = first ? ROWS : COLUMNS, outputs = first ? COLUMNS : ROWS;
    float *out = malloc(rows * outputs * sizeof *out);
    assert_non_null(out);
    qp_linear_options options =
        QP_OPTIONS(qp_linear_options, .bias = ARRAY(weights, QP_FLOAT32, outputs),
                   .inputs_first = first, .int8_activations = int8);
    const float *last_rows = x + MOST_ACTIVATIONS - rows * inputs;
    assert_ok(qp_linear(ARRAY(last_rows, QP_FLOAT32, rows, inputs), tensor, &options, out, &error));
    for (int64_t i = 0; i < rows * outputs; i++) {
        double sum = weights[i % outputs];
        for (int64_t k = 0; k < inputs; k++)
            sum += last_rows[i / outputs * inputs + k] *
                   values[first ? k * COLUMNS + i % outputs : i % outputs * COLUMNS + k];
        assert_true(fabs(out[i] - sum) < (int8 ? 0.2 : 1e-4));
    }
    free(out);
}

TEST(every_way_matches_dequantizing_first) {
    fill(weights, ROWS * COLUMNS, 0.7F);
    fill(x, MOST_ACTIVATIONS, 1.3F);
    for (int form = 0; form < 30; form++) {
        qp_tensor *tensor;
        qp_quantize_options how =
            QP_OPTIONS(qp_quantize_options, .bits = form % 10 + 1, .symmetric = form / 10 == 1,
                       .group_size = form < 20 ? 32 : 96 - form % 2);
        assert_ok(qp_quantize(ARRAY(weights, QP_FLOAT32, ROWS, COLUMNS), &how, &tensor, &error));
        assert_ok(qp_dequantize(tensor, 0, qp_tensor_size(tensor), QP_FLOAT32, values, &error));
        for (int way = 0; way < 8; way++)
            assert_product(tensor, way & 1 ? 35 : 2, way & 2, way & 4);
        qp_tensor_free(tensor);
    }
}

RUN_TESTS(cmocka_unit_test(every_way_matches_dequantizing_first))
