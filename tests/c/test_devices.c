/* What the table of operations leaves out for the CUDA back end: arrays, the quantizer, parameters
 * and refusals. Each result must equal the CPU's bit for bit. */
#include "support.h"

static qp_tensor *moved(const qp_tensor *tensor, const char *device) {
    qp_tensor *result;
    assert_ok(qp_tensor_to(tensor, device, &result, &error));
    assert_string_equal(qp_tensor_device(result), device);
    return result;
}

/* The memory lasts until the next call but one. */
static void *device_copy(const void *bytes, size_t nbytes) {
    static qp_memory *recent[2];
    qp_memory_free(recent[1]);
    recent[1] = recent[0];
    assert_ok(qp_memory_new("cuda", nbytes, &recent[0], &error));
    void *memory = qp_memory_bytes(recent[0]);
    assert_ok(qp_array_copy(ARRAY(bytes, QP_UINT8, (int64_t)nbytes), "cuda", memory, &error));
    return memory;
}

static qp_array on_device(qp_array array, size_t nbytes) {
    array.data = device_copy(array.data, nbytes);
    array.device = "cuda";
    return array;
}

typedef qp_status decoder(const qp_tensor *tensor, int64_t first, int64_t count, qp_dtype dtype,
                          void *out, qp_error *error);

/* From the start, and from a later element to an address that is not aligned for blocks. */
static void assert_decodes_alike(decoder *decode, const qp_tensor *tensor, const qp_tensor *twin,
                                 qp_dtype dtype) {
    int64_t size = qp_tensor_size(tensor), firsts[] = {0, size / 7, size / 64 * 32};
    size_t nbytes = (size + 1) * qp_dtype_size(dtype);
    for (size_t i = 0; i < COUNT(firsts); i++) {
        size_t skipped = i == 2 && size % 2 ? qp_dtype_size(dtype) : 0;
        char *expected = allocate(nbytes), *actual = allocate(nbytes),
             *out = device_copy(actual, nbytes);
        assert_ok(decode(tensor, firsts[i], size - firsts[i], dtype, expected + skipped, &error));
        assert_ok(decode(twin, firsts[i], size - firsts[i], dtype, out + skipped, &error));
        qp_array result = *ARRAY(out, dtype, size + 1);
        result.device = "cuda";
        assert_ok(qp_array_copy(&result, "cpu", actual, &error));
        assert_memory_equal(actual, expected, nbytes);
        free(actual);
        free(expected);
    }
}

/* Takes over the twin. */
static void assert_same_tensor(const qp_tensor *tensor, qp_tensor *twin) {
    assert_string_equal(qp_tensor_device(twin), "cuda");
    assert_int_equal(qp_tensor_nbytes(twin), qp_tensor_nbytes(tensor));
    qp_quality expected = qp_tensor_quality(tensor), actual = qp_tensor_quality(twin);
    assert_string_equal(actual.method, expected.method);
    assert_true(actual.error == expected.error &&
                actual.worst_row_error == expected.worst_row_error);
    assert_decodes_alike(qp_unpack, tensor, twin, qp_tensor_code_dtype(tensor));
    assert_decodes_alike(qp_dequantize, tensor, twin, QP_FLOAT64);
    qp_tensor_free(twin);
}

/* Takes over the tensor. */
static void check_values(qp_tensor *tensor) {
    qp_tensor *twin = moved(tensor, "cuda"), *back = moved(twin, "cpu"), *flipped[2];
    qp_tensor *again = moved(back, "cuda");
    assert_string_equal(qp_tensor_quality(back).method, qp_tensor_quality(tensor).method);
    assert_ok(qp_flip(tensor, 1, (int[]){0}, NULL, &flipped[0], &error));
    assert_ok(qp_flip(twin, 1, (int[]){0}, NULL, &flipped[1], &error));
    for (qp_dtype dtype = QP_FLOAT16; dtype <= QP_FLOAT64; dtype++) {
        assert_decodes_alike(qp_dequantize, tensor, again, dtype);
        assert_decodes_alike(qp_dequantize, flipped[0], flipped[1], dtype);
    }
    qp_tensor *all[] = {tensor, twin, back, again, flipped[0], flipped[1]};
    for (size_t i = 0; i < COUNT(all); i++)
        qp_tensor_free(all[i]);
}

TEST(packing_and_unpacking_match_the_cpu) {
    for (qp_dtype dtype = QP_BOOL; dtype <= QP_INT64; dtype++)
        for (int64_t count = 1; count < 700; count = 3 * count + 2 - count % 4) {
            uint64_t values[700];
            for (size_t i = 0; i < COUNT(values); i++)
                values[i] = random_bits() & (count % 3 ? UINT64_MAX : 0x0701030f1f010007);
            qp_array host = *ARRAY(values, dtype, count), array = on_device(host, sizeof values);
            qp_tensor *expected, *actual, *wide, *view;
            assert_ok(qp_pack(&host, 0, QP_SIGN_AUTO, &expected, &error));
            assert_ok(qp_pack(&array, 0, QP_SIGN_AUTO, &actual, &error));
            assert_int_equal(qp_tensor_bits(actual), qp_tensor_bits(expected));
            assert_int_equal(qp_tensor_is_signed(actual), qp_tensor_is_signed(expected));
            assert_fails(qp_pack_into(&array, expected, &error), QP_ERROR_ARGUMENT, "another on");

            qp_result how = QP_OPTIONS(qp_result, .bits = 64,
                                       .is_signed = qp_tensor_is_signed(actual), .device = "cuda");
            assert_ok(qp_full(SHAPE(count + 5), qp_int(1), &how, &wide, &error));
            assert_ok(qp_tensor_slice(wide, 5, count + 5, &view, &error));
            assert_ok(qp_pack_into(&array, view, &error));
            assert_decodes_alike(qp_unpack, expected, view, dtype);
            for (qp_dtype other = dtype; other <= (dtype < QP_INT8 ? QP_UINT64 : QP_INT64); other++)
                assert_decodes_alike(qp_unpack, expected, actual, other);
            qp_tensor *all[] = {expected, actual, wide, view};
            for (size_t i = 0; i < COUNT(all); i++)
                qp_tensor_free(all[i]);
        }
}

TEST(any_strides_alignment_and_byte_order_pack) {
    uint8_t bytes[1 + 4 * 30 * 40];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)random_bits();
    const int64_t strides[][2] = {{160, 4}, {4, 120}, {-160, 0}};
    for (int trial = 0; trial < 12; trial++) {
        qp_array host = {bytes, QP_INT32, SHAPE(30, 40), strides[trial % 3], trial / 3 % 2, NULL};
        qp_array array = on_device(host, sizeof bytes);
        int64_t skipped = trial / 6 + (host.strides[0] < 0 ? 29 * 160 : 0);
        host.data = bytes + skipped;
        array.data = (const char *)array.data + skipped;
        qp_tensor *expected, *actual;
        assert_ok(qp_pack(&host, 0, QP_SIGN_AUTO, &expected, &error));
        assert_ok(qp_pack(&array, 0, QP_SIGN_AUTO, &actual, &error));
        assert_same_tensor(expected, actual);
        qp_tensor_free(expected);
    }
}

enum { NORMAL, FAR, PRUNED, STEADY, FEW, TERNARY, MIXED_SCALES, KIND_END };

static double sample_value(int kind, int64_t row, int64_t column) {
    double value = random_normal();
    switch (kind) {
    case FAR: return value + 50;
    case PRUNED: return fabs(value) < 1 || row == 3 ? 0 * value : value;
    case STEADY: return column % 41 == 5 ? 2 + value / 200 : value;
    case FEW: return (double)(random_bits() % 6) - 2;
    case TERNARY: return (double)((int)(random_bits() % 3) - 1) * (double)(1 + row);
    case MIXED_SCALES: return ldexp(value, (int)(row % 25) - 12);
    default: return value;
    }
}

/* The caller frees them. */
static void *sample_floats(int kind, double magnitude, int64_t rows, int64_t columns,
                           qp_dtype dtype) {
    int64_t count = rows * columns;
    double *values = allocate(count * sizeof *values);
    for (int64_t i = 0; i < count; i++)
        values[i] = sample_value(kind, i / columns, i % columns) * magnitude;
    qp_codes_options options =
        QP_OPTIONS(qp_codes_options, .group_size = 1,
                   .scale = {QP_PARAM_ARRAY, .array = *ARRAY(values, QP_FLOAT64, count)});
    qp_tensor *ones, *scaled;
    assert_ok(qp_full(SHAPE(count), qp_int(1), NULL, &ones, &error));
    assert_ok(qp_from_packed_codes(ones, &options, &scaled, &error));
    assert_ok(qp_dequantize(scaled, 0, count, dtype, values, &error));
    qp_tensor_free(ones);
    qp_tensor_free(scaled);
    return values;
}

static void assert_quantizes_alike(const qp_array *host, qp_quantize_options options) {
    qp_array array = on_device(*host, host->shape[0] * host->shape[1] * qp_dtype_size(host->dtype));
    qp_tensor *expected, *actual;
    assert_ok(qp_quantize(host, &options, &expected, &error));
    assert_ok(qp_quantize(&array, &options, &actual, &error));
    assert_same_tensor(expected, actual);
    qp_tensor_free(expected);
}

TEST(quantizing_matches_the_cpu) {
    const int64_t shapes[][2] = {{64, 192}, {37, 203}, {2, 9001}, {33, 601},
                                 {5, 7},    {0, 40},   {1, 1}};
    const int64_t group_sizes[] = {32, 32, 7, 1, 64, 129, 256, 257, QP_GROUP_ROW, QP_GROUP_TENSOR};
    const double magnitudes[] = {1, 1, 1, 1e-7, 1e-41, 4e4, 1e36, 1e300, 1e-310};
    const char *seeds = getenv("QPLANES_SEEDS");
    for (int trial = 0; trial < (seeds ? strtod(seeds, NULL) : 1) * 700; trial++) {
        const int64_t *shape = shapes[trial / KIND_END % COUNT(shapes)];
        qp_dtype dtype = QP_FLOAT16 + random_bits() % 4;
        void *values =
            sample_floats(trial % KIND_END, magnitudes[random_bits() % COUNT(magnitudes)], shape[0],
                          shape[1], dtype);
        int bits = 1 + (int)(random_bits() % (trial % 3 ? 6 : 16));
        bool symmetric = random_bits() % 4 == 0;
        assert_quantizes_alike(ARRAY(values, dtype, shape[0], shape[1]),
                               (qp_quantize_options)QP_OPTIONS(
                                   qp_quantize_options, .bits = bits, .symmetric = symmetric,
                                   .group_size = group_sizes[random_bits() % COUNT(group_sizes)]));
        free(values);
    }
}

/* The CPU takes this in several runs of groups, which end within rows. */
TEST(the_recorded_error_does_not_depend_on_runs) {
    void *values = sample_floats(NORMAL, 1, 3, 200001, QP_FLOAT32);
    assert_quantizes_alike(ARRAY(values, QP_FLOAT32, 3, 200001),
                           (qp_quantize_options)QP_OPTIONS(qp_quantize_options, .group_size = 4));
    free(values);
}

TEST(a_value_that_is_not_finite_is_named) {
    const int64_t group_sizes[] = {32, 100, QP_GROUP_ROW, QP_GROUP_TENSOR};
    for (int trial = 0; trial < 16; trial++) {
        double *values = sample_floats(trial < 8 ? NORMAL : TERNARY, 1, 40, 300, QP_FLOAT64);
        values[21 * 300 + 17] = -INFINITY;
        if (trial % 2)
            memset(&values[21 * 300 + 17], 0xff, sizeof *values);
        qp_array array = on_device(*ARRAY(values, QP_FLOAT64, 40, 300), sizeof *values * 40 * 300);
        qp_quantize_options options = QP_OPTIONS(qp_quantize_options, .bits = 8 - trial / 2,
                                                 .group_size = group_sizes[trial / 2 % 4]);
        qp_tensor *out;
        assert_fails(qp_quantize(&array, &options, &out, &error), QP_ERROR_ARGUMENT,
                     trial % 2 ? "[21, 17] is NaN" : "[21, 17] is infinite");
        free(values);
    }
}

TEST(parameters_and_levels_can_come_from_the_device) {
    const uint8_t codes[] = {0, 1, 2, 3, 3, 2, 1, 0};
    const uint16_t halves[] = {0x3c00, 0x0001, 0xfbff, 0x8000};
    qp_array floats = *ARRAY(halves, QP_FLOAT16, 4), host = *ARRAY(codes, QP_UINT8, 4, 2);
    qp_param param = {QP_PARAM_ARRAY, .array = floats};
    qp_codes_options options = QP_OPTIONS(qp_codes_options, .zero_point = param, .levels = &floats);
    qp_tensor *expected, *actual;
    assert_ok(qp_from_codes(&host, &options, &expected, &error));
    qp_array array = on_device(host, sizeof codes);
    assert_fails(qp_from_codes(&array, &options, &actual, &error), QP_ERROR_ARGUMENT,
                 "another on cpu");
    options.zero_point.array = on_device(floats, sizeof halves);
    assert_ok(qp_from_codes(&array, &options, &actual, &error));
    assert_same_tensor(expected, actual);
    qp_tensor_free(expected);
}

TEST(quantized_values_match_the_cpu_bit_for_bit) {
    static double values[60 * 203];
    const int64_t group_sizes[] = {32, 7, QP_GROUP_ROW, QP_GROUP_TENSOR};
    const double magnitudes[] = {1, 1e-7, 4e4, 1e38, 1e300};
    for (int trial = 0; trial < 80; trial++) {
        for (size_t i = 0; i < sizeof values / sizeof(double); i++) {
            double value =
                trial % 9 ? random_normal() + (trial % 7 ? 0 : 50) : (double)(random_bits() % 3);
            values[i] = value * magnitudes[trial % COUNT(magnitudes)];
        }
        qp_quantize_options options =
            QP_OPTIONS(qp_quantize_options, .bits = 1 + trial % 16, .symmetric = trial % 3 == 0,
                       .group_size = group_sizes[trial / 3 % COUNT(group_sizes)]);
        qp_tensor *tensor, *rows, *top;
        assert_ok(qp_quantize(ARRAY(values, QP_FLOAT64, 60, trial / 12 % 2 ? 203 : 192), &options,
                              &tensor, &error));
        assert_ok(qp_tensor_slice(tensor, 3, 50, &rows, &error));
        check_values(rows);
        if (qp_tensor_top_planes(tensor, (options.bits + 1) / 2, &top, NULL) == QP_OK)
            check_values(top);
        check_values(tensor);
    }
}

TEST(wide_codes_and_half_parameters_match_the_cpu) {
    const uint16_t halves[] = {0x3c00, 0x0001, 0xfbff, 0x8000};
    for (int trial = 0; trial < 8; trial++) {
        int64_t codes[4][9];
        for (int i = 0; i < 36; i++)
            codes[i / 9][i % 9] = random_code(64 - 13 * (trial / 2), true);
        qp_param param = {QP_PARAM_ARRAY,
                          .array = *ARRAY(halves, trial % 2 ? QP_FLOAT16 : QP_BFLOAT16, 4, 1)};
        qp_codes_options options = QP_OPTIONS(qp_codes_options, .scale = param, .offset = param,
                                              .bias = {QP_PARAM_SCALAR, .scalar = 0.1});
        qp_tensor *tensor;
        assert_ok(qp_from_codes(ARRAY(codes, trial % 3 ? QP_INT64 : QP_UINT64, 4, 9), &options,
                                &tensor, &error));
        check_values(tensor);
    }
}

TEST(nothing_crosses_between_devices_unasked) {
    qp_tensor *host, *out = NULL;
    assert_ok(qp_arange(qp_int(0), qp_int(8), qp_int(1), NULL, &host, &error));
    qp_tensor *device = moved(host, "cuda");
    assert_fails(qp_binary(QP_ADD, qp_of(host), qp_of(device), NULL, &out, &error),
                 QP_ERROR_ARGUMENT, "another on cuda");
    assert_fails(qp_take(device, 0, host, NULL, &out, &error), QP_ERROR_ARGUMENT, "another on cpu");
    assert_fails(qp_put(device, 0, device, qp_of(host), QP_ASSIGN, QP_CHECK, &error),
                 QP_ERROR_ARGUMENT, "another on cpu");
    assert_fails(qp_flatten((const qp_tensor *[]){host, device}, 2, NULL, &out, &error),
                 QP_ERROR_ARGUMENT, "another on cuda");
    assert_fails(qp_ravel_indices((const qp_tensor *[]){host, device}, SHAPE(8, 8), &out, &error),
                 QP_ERROR_ARGUMENT, "another on");
    qp_param scale = {QP_PARAM_ARRAY, .array = *ARRAY((float[]){2}, QP_FLOAT32, 1)};
    assert_fails(qp_tensor_set_param(device, QP_SCALE, &scale, &error), QP_ERROR_ARGUMENT,
                 "another on cpu");
    assert_fails(qp_tensor_to(host, "cuda:7777", &out, &error), QP_ERROR_DEVICE, "one GPU");
    assert_fails(qp_tensor_to(host, "cuda:", &out, &error), QP_ERROR_ARGUMENT, "no device");
    assert_null(out);
    bool bit;
    assert_ok(qp_tensor_set_bit(device, 2, 1, true, &error));
    assert_ok(qp_tensor_get_bit(device, 2, 1, &bit, &error));
    assert_true(bit);
    qp_tensor_free(host);
    qp_tensor_free(device);
}

TEST(running_out_of_device_memory_is_an_ordinary_error) {
    qp_tensor *out = NULL;
    qp_result how = QP_OPTIONS(qp_result, .device = "cuda");
    assert_fails(qp_full(SHAPE(INT64_C(1) << 46), qp_int(1), &how, &out, &error), QP_ERROR_MEMORY,
                 "out of memory");
    assert_ok(qp_full(SHAPE(100), qp_int(1), &how, &out, &error));
    qp_tensor *sorted;
    assert_ok(qp_sort(out, 0, false, NULL, NULL, &sorted, &error));
    qp_tensor_free(sorted);
    qp_tensor_free(out);
}

RUN_TESTS(cmocka_unit_test(packing_and_unpacking_match_the_cpu),
          cmocka_unit_test(any_strides_alignment_and_byte_order_pack),
          cmocka_unit_test(quantizing_matches_the_cpu),
          cmocka_unit_test(the_recorded_error_does_not_depend_on_runs),
          cmocka_unit_test(a_value_that_is_not_finite_is_named),
          cmocka_unit_test(parameters_and_levels_can_come_from_the_device),
          cmocka_unit_test(quantized_values_match_the_cpu_bit_for_bit),
          cmocka_unit_test(wide_codes_and_half_parameters_match_the_cpu),
          cmocka_unit_test(nothing_crosses_between_devices_unasked),
          cmocka_unit_test(running_out_of_device_memory_is_an_ordinary_error))
