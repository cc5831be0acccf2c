#include "support.h"

#include <float.h>

/* Normal values, with every `zeros`-th one zero. The type's own precision holds them exactly. */
static void *random_values(qp_dtype dtype, int64_t count, int zeros, double magnitude) {
    int32_t *codes = allocate(count * sizeof *codes);
    for (int64_t i = 0; i < count; i++)
        codes[i] = zeros && i % zeros == 0 ? 0 : (int32_t)(random_normal() * 0x1p20) | 1;
    qp_codes_options options =
        QP_OPTIONS(qp_codes_options, .scale = {QP_PARAM_SCALAR, magnitude * 0x1p-20, {0}, NULL});
    qp_tensor *tensor;
    void *values = allocate(count * qp_dtype_size(dtype));
    assert_ok(qp_from_codes(ARRAY(codes, QP_INT32, count), &options, &tensor, &error));
    assert_ok(qp_dequantize(tensor, 0, count, dtype, values, &error));
    qp_tensor_free(tensor);
    free(codes);
    return values;
}

/* Returns the relative error, after checking it against the recorded one, and that zeros stay. */
static double quantized_error(const qp_array *array, const qp_quantize_options *options,
                              double magnitude) {
    qp_tensor *tensor;
    assert_ok(qp_quantize(array, options, &tensor, &error));
    int64_t count = qp_tensor_size(tensor);
    double *decoded = allocate(count * sizeof *decoded), errors = 0, squares = 0;
    assert_ok(qp_dequantize(tensor, 0, count, QP_FLOAT64, decoded, &error));
    for (int64_t i = 0; i < count; i++) {
        double value = qp_float_value(array->dtype,
                                      (const char *)array->data + i * qp_dtype_size(array->dtype));
        if (value == 0 && !(options->symmetric && options->bits == 1))
            assert_true(decoded[i] == 0);
        errors += pow(decoded[i] / magnitude - value / magnitude, 2);
        squares += pow(value / magnitude, 2);
    }
    double measured = sqrt(errors / squares);
    qp_quality quality = qp_tensor_quality(tensor);
    assert_true(fabs(quality.error - measured) <= 0.02 * measured);
    assert_true(quality.worst_row_error >= quality.error * 0.999);
    qp_tensor_free(tensor);
    free(decoded);
    return measured;
}

TEST(every_width_type_and_grouping_is_accurate) {
    static const int64_t sizes[] = {32, 7, 64, 255, 256, 300, QP_GROUP_ROW, QP_GROUP_TENSOR};
    static const int64_t shapes[][2] = {{190, 27}, {41, 147}, {5, 1857}, {1, 9001}};
    int round = 0;
    for (int bits = 1; bits <= QP_MAX_QUANTIZE_BITS; bits++)
        for (size_t i = 0; i < COUNT(sizes); i++, round++) {
            const int64_t *shape = shapes[random_bits() % COUNT(shapes)];
            qp_dtype dtype = QP_FLOAT16 + random_bits() % 4;
            int zeros = round % 3 ? 0 : 5;
            void *values = random_values(dtype, shape[0] * shape[1], zeros, 1);
            qp_quantize_options options =
                QP_OPTIONS(qp_quantize_options, .bits = bits, .group_size = sizes[i],
                           .symmetric = round % 5 == 0);
            double measured =
                quantized_error(ARRAY(values, dtype, shape[0], shape[1]), &options, 1);
            /* Rounding to steps that span nine standard deviations gives this much. */
            assert_true(measured < fmin(0.85, 9 / sqrt(12) / ((1 << bits) - 1)));
            free(values);
        }
}

TEST(the_error_does_not_depend_on_the_magnitude) {
    static const struct {
        qp_dtype dtype;
        double magnitude;
    } cases[] = {{QP_FLOAT32, 1},      {QP_FLOAT32, FLT_MAX / 5}, {QP_FLOAT32, 0x1p-129},
                 {QP_BFLOAT16, 1e30},  {QP_FLOAT16, 0x1p-15},     {QP_FLOAT64, DBL_MAX / 8},
                 {QP_FLOAT64, 1e-310}, {QP_FLOAT64, 1e-42}};
    static const struct {
        int64_t group_size;
        double error;
    } groupings[] = {{32, 0.071}, {QP_GROUP_ROW, 0.108}, {QP_GROUP_TENSOR, 0.11}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        void *values = random_values(cases[i].dtype, 300000, 0, cases[i].magnitude);
        for (size_t g = 0; g < COUNT(groupings); g++) {
            qp_quantize_options options =
                QP_OPTIONS(qp_quantize_options, .group_size = groupings[g].group_size);
            assert_true(quantized_error(ARRAY(values, cases[i].dtype, 300, 1000), &options,
                                        cases[i].magnitude) < groupings[g].error);
        }
        free(values);
    }
}

TEST(few_distinct_values_are_stored_exactly) {
    enum { LENGTH = 300001 };
    float *values = allocate(LENGTH * sizeof *values), *back = allocate(LENGTH * sizeof *back);
    for (int bits = 1; bits <= 8; bits += 1 + bits / 2) {
        for (int i = 0; i < LENGTH; i++)
            values[i] = 1 / (float)(1 + random_bits() % ((1 << bits) - 1));
        values[LENGTH - 1] = -FLT_MAX;
        qp_quantize_options options = QP_OPTIONS(qp_quantize_options, .bits = bits);
        qp_tensor *tensor;
        assert_ok(qp_quantize(ARRAY(values, QP_FLOAT32, LENGTH), &options, &tensor, &error));
        assert_ok(qp_dequantize(tensor, 0, LENGTH, QP_FLOAT32, back, &error));
        assert_memory_equal(back, values, LENGTH * sizeof *back);
        assert_string_equal(qp_tensor_quality(tensor).method, "exact");
        qp_tensor_free(tensor);
    }
    free(values);
    free(back);
}

TEST(the_first_value_that_is_not_finite_is_named) {
    static const int64_t sizes[] = {32, QP_GROUP_ROW, QP_GROUP_TENSOR};
    static const uint64_t infinities[] = {[QP_FLOAT16] = 0xfc00,
                                          [QP_BFLOAT16] = 0x7f80,
                                          [QP_FLOAT32] = 0x7f800000,
                                          [QP_FLOAT64] = 0xfff0000000000000};
    for (qp_dtype dtype = QP_FLOAT16; dtype <= QP_FLOAT64; dtype++)
        for (size_t i = 0; i < COUNT(sizes); i++) {
            size_t size = qp_dtype_size(dtype);
            char *values = random_values(dtype, 99900, 0, 1);
            qp_quantize_options options = QP_OPTIONS(qp_quantize_options, .group_size = sizes[i]);
            qp_tensor *tensor;
            memcpy(values + 99899 * size, &infinities[dtype], size);
            assert_fails(qp_quantize(ARRAY(values, dtype, 100, 999), &options, &tensor, &error),
                         QP_ERROR_ARGUMENT, "[99, 998] is infinite");
            memset(values + 99899 * size, 0, size);
            memset(values + 1001 * size, 0xff, size);
            assert_fails(qp_quantize(ARRAY(values, dtype, 100, 999), &options, &tensor, &error),
                         QP_ERROR_ARGUMENT, "[1, 2] is NaN");
            free(values);
        }
}

TEST(bad_options_are_refused) {
    qp_tensor *tensor;
    const qp_array *one = ARRAY(&(float){1}, QP_FLOAT32, 1);
    qp_quantize_options options = {.bits = 4};
    assert_fails(qp_quantize(one, &options, &tensor, &error), QP_ERROR_ARGUMENT, "QP_OPTIONS");
    options = (qp_quantize_options)QP_OPTIONS(qp_quantize_options, .bits = 17);
    assert_fails(qp_quantize(one, &options, &tensor, &error), QP_ERROR_ARGUMENT, "not 17");
    assert_fails(qp_quantize(ARRAY(&(int){1}, QP_INT32, 1), NULL, &tensor, &error), QP_ERROR_TYPE,
                 "pack");
}

RUN_TESTS(cmocka_unit_test(every_width_type_and_grouping_is_accurate),
          cmocka_unit_test(the_error_does_not_depend_on_the_magnitude),
          cmocka_unit_test(few_distinct_values_are_stored_exactly),
          cmocka_unit_test(the_first_value_that_is_not_finite_is_named),
          cmocka_unit_test(bad_options_are_refused))
