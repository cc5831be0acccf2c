#include "support.h"

#include <limits.h>
#include <pthread.h>

static void assert_codes(const qp_tensor *tensor, const int16_t *expected, int64_t count) {
    int16_t codes[64];
    assert_int_equal(qp_tensor_size(tensor), count);
    assert_ok(qp_unpack(tensor, 0, count, QP_INT16, codes, &error));
    assert_memory_equal(codes, expected, count * sizeof codes[0]);
}

#define CODES(...) (int16_t[]){__VA_ARGS__}, (int64_t)COUNT(((int16_t[]){__VA_ARGS__}))

static qp_tensor *packed(const int16_t *codes, int64_t count, int bits, qp_sign sign) {
    qp_tensor *tensor;
    assert_ok(qp_pack(ARRAY(codes, QP_INT16, count), bits, sign, &tensor, &error));
    return tensor;
}

TEST(a_new_tensor_has_zeros_and_defined_parameters) {
    qp_tensor *tensor;
    assert_ok(qp_tensor_new(SHAPE(2, 1, 5), 3, true, &tensor, &error));
    assert_codes(tensor, CODES(0, 0, 0, 0, 0, 0, 0, 0, 0, 0));
    assert_int_equal(qp_tensor_bits(tensor), 4);
    assert_int_equal(qp_tensor_precision(tensor), 3);
    assert_int_equal(qp_tensor_aligned_size(tensor), 16);
    assert_int_equal(qp_tensor_planes_nbytes(tensor), 8);
    assert_true(qp_tensor_param(tensor, QP_SCALE).scalar == 1);
    assert_true(qp_tensor_param(tensor, QP_BIAS).scalar == 0);
    qp_tensor_free(tensor);
}

TEST(size_helpers_check_their_axis_and_pass_int) {
    qp_tensor *tensor;
    assert_ok(qp_tensor_new(SHAPE(1 << 20, 1 << 20, 0, 3), 1, false, &tensor, &error));
    int64_t size;
    int axis;
    assert_ok(qp_tensor_size_to_axis(tensor, 2, &size, &error));
    assert_int_equal(size, INT64_C(1) << 40);
    assert_ok(qp_tensor_size_from_axis(tensor, -1, &size, &error));
    assert_int_equal(size, 3);
    assert_ok(qp_tensor_size_from_axis(tensor, 4, &size, &error));
    assert_int_equal(size, 1);
    assert_ok(qp_tensor_canonical_axis(tensor, -4, &axis, &error));
    assert_int_equal(axis, 0);
    assert_fails(qp_tensor_canonical_axis(tensor, 4, &axis, &error), QP_ERROR_INDEX, "axis 4");
    assert_fails(qp_tensor_size_to_axis(tensor, -5, &size, &error), QP_ERROR_INDEX, "axis -5");
    qp_tensor_free(tensor);
}

TEST(impossible_tensors_are_refused) {
    qp_tensor *tensor;
    int64_t ones[QP_MAX_RANK + 1] = {0};
    assert_fails(qp_tensor_new(SHAPE(INT64_MAX, 4), 1, false, &tensor, &error), QP_ERROR_ARGUMENT,
                 "2^56");
    assert_fails(qp_tensor_new(SHAPE(3, -1), 1, false, &tensor, &error), QP_ERROR_ARGUMENT,
                 "negative");
    assert_fails(qp_tensor_new(QP_MAX_RANK + 1, ones, 1, false, &tensor, &error), QP_ERROR_ARGUMENT,
                 "rank");
    assert_fails(qp_tensor_new(SHAPE(1), 64, true, &tensor, &error), QP_ERROR_ARGUMENT, "not 65");
    assert_fails(qp_tensor_new(SHAPE(1), 0, false, &tensor, &error), QP_ERROR_ARGUMENT, "not 0");
    assert_int_equal(qp_tensor_new(SHAPE(1), INT_MAX, true, &tensor, NULL), QP_ERROR_ARGUMENT);
}

TEST(single_bits_land_where_caffe2_puts_them) {
    qp_tensor *tensor;
    assert_ok(qp_tensor_new(SHAPE(10), 2, false, &tensor, &error));
    assert_ok(qp_tensor_set_bit(tensor, 0, 0, true, &error));
    assert_ok(qp_tensor_set_bit(tensor, 0, 3, true, &error));
    assert_ok(qp_tensor_set_bit(tensor, 1, 9, true, &error));
    assert_ok(qp_tensor_set_bit(tensor, 0, 3, false, &error));
    uint8_t buffer[] = {0xff, 0xff, 0xff, 0xff};
    assert_ok(qp_to_caffe2(tensor, QP_NEGATIVES_REFUSED, buffer, sizeof buffer, &error));
    assert_memory_equal(buffer, ((uint8_t[]){0x80, 0, 0, 0x40}), sizeof buffer);
    bool bit;
    assert_ok(qp_tensor_get_bit(tensor, 1, 9, &bit, &error));
    assert_true(bit);
    assert_fails(qp_tensor_get_bit(tensor, 2, 0, &bit, &error), QP_ERROR_INDEX, "bit 2");
    assert_fails(qp_tensor_set_bit(tensor, 0, 10, true, &error), QP_ERROR_INDEX, "element 10");
    assert_fails(qp_tensor_set_bit(tensor, 0, -1, true, &error), QP_ERROR_INDEX, "element -1");
    qp_tensor_free(tensor);
}

TEST(caffe2_negatives_need_a_choice) {
    /* The last bits of each byte are padding, and must be ignored. */
    const uint8_t buffer[] = {0xa3, 0x61, 0xd2};
    qp_tensor *tensor;
    assert_fails(
        qp_from_caffe2(buffer, 3, SHAPE(4), 2, true, QP_NEGATIVES_REFUSED, &tensor, &error),
        QP_ERROR_ARGUMENT, "sign bit");
    assert_fails(qp_from_caffe2(buffer, 2, SHAPE(4), 2, true, QP_SIGN_MAGNITUDE, &tensor, &error),
                 QP_ERROR_ARGUMENT, "has 2 bytes");
    uint8_t out[3];
    assert_ok(qp_from_caffe2(buffer, 3, SHAPE(4), 2, true, QP_SIGN_MAGNITUDE, &tensor, &error));
    assert_codes(tensor, CODES(-1, -2, 3, 0));
    assert_ok(qp_to_caffe2(tensor, QP_SIGN_MAGNITUDE, out, 3, &error));
    assert_memory_equal(out, ((uint8_t[]){0xa0, 0x60, 0xc0}), 3);
    qp_tensor_free(tensor);

    assert_ok(qp_from_caffe2(buffer, 3, SHAPE(4), 2, true, QP_TWOS_COMPLEMENT, &tensor, &error));
    assert_codes(tensor, CODES(-3, -2, 3, -4));
    assert_ok(qp_to_caffe2(tensor, QP_TWOS_COMPLEMENT, out, 3, &error));
    assert_memory_equal(out, ((uint8_t[]){0xa0, 0x60, 0xd0}), 3);
    assert_fails(qp_to_caffe2(tensor, QP_SIGN_MAGNITUDE, out, 3, &error), QP_ERROR_OVERFLOW,
                 "-2^2");
    assert_fails(qp_to_caffe2(tensor, QP_NEGATIVES_REFUSED, out, 3, &error), QP_ERROR_ARGUMENT,
                 "sign bit");
    qp_tensor_free(tensor);
}

TEST(shrinking_keeps_the_codes_and_growing_adds_zeros) {
    qp_tensor *tensor = packed(CODES(1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4), 4, QP_SIGNED), *view;
    assert_ok(qp_tensor_slice(tensor, 9, 12, &view, &error));
    assert_ok(qp_tensor_resize(tensor, SHAPE(3), &error));
    assert_int_equal(qp_tensor_planes_nbytes(tensor), 4);
    assert_codes(tensor, CODES(1, 2, 3));
    assert_ok(qp_tensor_resize(tensor, SHAPE(2, 5), &error));
    assert_codes(tensor, CODES(1, 2, 3, 0, 0, 0, 0, 0, 0, 0));
    qp_tensor_free(tensor);
    assert_codes(view, CODES(-6, -5, -4));
    qp_tensor_free(view);
}

TEST(changing_the_type_keeps_the_codes_or_fails_cleanly) {
    qp_tensor *tensor = packed(CODES(-3, 2, 0), 3, QP_SIGNED);
    assert_ok(qp_tensor_set_type(tensor, 40, true, &error));
    assert_int_equal(qp_tensor_bits(tensor), 41);
    assert_fails(qp_tensor_set_type(tensor, 8, false, &error), QP_ERROR_OVERFLOW, "3 signed bits");
    assert_fails(qp_tensor_set_type(tensor, 1, true, &error), QP_ERROR_OVERFLOW, "3 signed bits");
    assert_int_equal(qp_tensor_bits(tensor), 41);
    assert_ok(qp_tensor_set_type(tensor, 2, true, &error));
    assert_codes(tensor, CODES(-3, 2, 0));
    qp_tensor_free(tensor);
}

TEST(views_share_planes_and_copies_do_not) {
    qp_tensor *tensor = packed(CODES(0, 1, 2, 3, 4, 5), 3, QP_UNSIGNED), *matrix, *row, *top, *copy;
    assert_ok(qp_tensor_reshape(tensor, SHAPE(2, 3), &matrix, &error));
    assert_ok(qp_tensor_slice(matrix, 1, 2, &row, &error));
    assert_ok(qp_tensor_top_planes(row, 1, &top, &error));
    assert_ok(qp_tensor_copy(row, &copy, &error));
    assert_ok(qp_tensor_set_bit(top, 0, 0, true, &error));
    assert_codes(tensor, CODES(0, 1, 2, 7, 4, 5));
    assert_codes(copy, CODES(3, 4, 5));
    assert_int_equal(qp_tensor_dropped(top), 2);
    qp_tensor *refused;
    assert_fails(qp_tensor_reshape(tensor, SHAPE(7), &refused, &error), QP_ERROR_ARGUMENT, "[7]");
    assert_fails(qp_tensor_slice(matrix, 1, 3, &refused, &error), QP_ERROR_INDEX, "1:3");
    assert_fails(qp_tensor_top_planes(tensor, 4, &refused, &error), QP_ERROR_ARGUMENT, "4 of 3");
    qp_tensor *all[] = {tensor, matrix, row, top, copy};
    for (size_t i = 0; i < COUNT(all); i++)
        qp_tensor_free(all[i]);
}

static void *overwrite_repeatedly(void *view) {
    for (int round = 0; round <= 20000; round++) {
        uint8_t codes[3], back[3];
        memset(codes, round % 2 ? 0 : 3, sizeof codes);
        if (qp_pack_into(ARRAY(codes, QP_UINT8, 3), view, NULL) != QP_OK ||
            qp_unpack(view, 0, 3, QP_UINT8, back, NULL) != QP_OK || memcmp(codes, back, 3) != 0)
            return view;
    }
    return NULL;
}

TEST(threads_can_write_to_views_that_share_a_byte) {
    qp_tensor *tensor = packed(CODES(0, 0, 0, 0, 0, 0, 1), 2, QP_UNSIGNED), *views[2];
    pthread_t threads[2];
    for (int64_t i = 0; i < 2; i++) {
        assert_ok(qp_tensor_slice(tensor, 3 * i, 3 * i + 3, &views[i], &error));
        assert_int_equal(pthread_create(&threads[i], NULL, overwrite_repeatedly, views[i]), 0);
    }
    for (int i = 0; i < 2; i++) {
        void *lost_a_write;
        pthread_join(threads[i], &lost_a_write);
        assert_null(lost_a_write);
        qp_tensor_free(views[i]);
    }
    assert_codes(tensor, CODES(3, 3, 3, 3, 3, 3, 1));
    qp_tensor_free(tensor);
}

RUN_TESTS(cmocka_unit_test(a_new_tensor_has_zeros_and_defined_parameters),
          cmocka_unit_test(size_helpers_check_their_axis_and_pass_int),
          cmocka_unit_test(impossible_tensors_are_refused),
          cmocka_unit_test(single_bits_land_where_caffe2_puts_them),
          cmocka_unit_test(caffe2_negatives_need_a_choice),
          cmocka_unit_test(shrinking_keeps_the_codes_and_growing_adds_zeros),
          cmocka_unit_test(changing_the_type_keeps_the_codes_or_fails_cleanly),
          cmocka_unit_test(views_share_planes_and_copies_do_not),
          cmocka_unit_test(threads_can_write_to_views_that_share_a_byte))
