/* What the table of operations leaves out for the CUDA back end: arrays, parameters and refusals.
 * It runs on the host's stand-in, whose memory the test can reach through the runtime. */
#include "support.h"

#include "cuda/runtime.h"

static qp_tensor *moved(const qp_tensor *tensor, const char *device) {
    qp_tensor *result;
    assert_ok(qp_tensor_to(tensor, device, &result, &error));
    assert_string_equal(qp_tensor_device(result), device);
    return result;
}

static void *device_copy(const void *bytes, size_t nbytes) {
    void *memory;
    assert_int_equal(qp_runtime_allocate(nbytes, &memory, NULL), 0);
    assert_int_equal(qp_runtime_upload(bytes, nbytes, memory, NULL), 0);
    return memory;
}

typedef qp_status decoder(const qp_tensor *tensor, int64_t first, int64_t count, qp_dtype dtype,
                          void *out, qp_error *error);

static void assert_decodes_alike(decoder *decode, const qp_tensor *tensor, const qp_tensor *twin,
                                 qp_dtype dtype) {
    int64_t first = qp_tensor_size(tensor) / 7, count = qp_tensor_size(tensor) - first;
    size_t nbytes = count * qp_dtype_size(dtype);
    void *expected = allocate(nbytes), *actual = allocate(nbytes),
         *out = device_copy(actual, nbytes);
    assert_ok(decode(tensor, first, count, dtype, expected, &error));
    assert_ok(decode(twin, first, count, dtype, out, &error));
    assert_int_equal(qp_runtime_download(out, nbytes, actual, NULL), 0);
    assert_memory_equal(actual, expected, nbytes);
    qp_runtime_free(out, NULL);
    free(actual);
    free(expected);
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
        for (int64_t count = 1; count < 700; count = 3 * count + 2) {
            uint64_t values[700];
            for (size_t i = 0; i < COUNT(values); i++)
                values[i] = random_bits() & (count % 2 ? UINT64_MAX : 0x0701030f1f010007);
            qp_array array = *ARRAY(values, dtype, count);
            qp_tensor *expected, *actual;
            assert_ok(qp_pack(&array, 0, QP_SIGN_AUTO, &expected, &error));
            array.data = device_copy(values, count * qp_dtype_size(dtype));
            array.device = "cuda";
            assert_ok(qp_pack(&array, 0, QP_SIGN_AUTO, &actual, &error));
            assert_int_equal(qp_tensor_bits(actual), qp_tensor_bits(expected));
            assert_int_equal(qp_tensor_is_signed(actual), qp_tensor_is_signed(expected));
            assert_decodes_alike(qp_unpack, expected, actual, dtype);
            assert_fails(qp_pack_into(&array, expected, &error), QP_ERROR_ARGUMENT, "another on");
            qp_runtime_free((void *)array.data, NULL);
            qp_tensor_free(expected);
            qp_tensor_free(actual);
        }
}

TEST(quantized_values_match_the_cpu_bit_for_bit) {
    static double values[60][203];
    const int64_t group_sizes[] = {32, 7, QP_GROUP_ROW, QP_GROUP_TENSOR};
    const double magnitudes[] = {1, 1e-7, 4e4, 1e38, 1e300};
    for (int trial = 0; trial < 80; trial++) {
        for (size_t i = 0; i < sizeof values / sizeof(double); i++) {
            double value =
                trial % 9 ? random_normal() + (trial % 7 ? 0 : 50) : (double)(random_bits() % 3);
            values[i / 203][i % 203] = value * magnitudes[trial % COUNT(magnitudes)];
        }
        qp_quantize_options options =
            QP_OPTIONS(qp_quantize_options, .bits = 1 + trial % 16, .symmetric = trial % 3 == 0,
                       .group_size = group_sizes[trial / 3 % COUNT(group_sizes)]);
        qp_tensor *tensor, *rows, *top;
        assert_ok(qp_quantize(ARRAY(values, QP_FLOAT64, 60, 203), &options, &tensor, &error));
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
    uint8_t buffer[3];
    assert_fails(qp_to_caffe2(device, QP_NEGATIVES_REFUSED, buffer, sizeof buffer, &error),
                 QP_ERROR_ARGUMENT, "move it");
    qp_param scale = {QP_PARAM_ARRAY, .array = *ARRAY((float[]){2}, QP_FLOAT32, 1)};
    assert_fails(qp_tensor_set_param(device, QP_SCALE, &scale, &error), QP_ERROR_ARGUMENT,
                 "move it");
    scale.array.device = "cuda";
    assert_fails(qp_quantize(&scale.array, NULL, &out, &error), QP_ERROR_TYPE, "only be packed");
    assert_null(out);
    bool bit;
    assert_ok(qp_tensor_set_bit(device, 2, 1, true, &error));
    assert_ok(qp_tensor_get_bit(device, 2, 1, &bit, &error));
    assert_true(bit);
    qp_tensor_free(host);
    qp_tensor_free(device);
}

RUN_TESTS(cmocka_unit_test(packing_and_unpacking_match_the_cpu),
          cmocka_unit_test(quantized_values_match_the_cpu_bit_for_bit),
          cmocka_unit_test(wide_codes_and_half_parameters_match_the_cpu),
          cmocka_unit_test(nothing_crosses_between_devices_unasked))
