#include "support.h"

static int64_t *random_codes(int64_t count, int bits, bool is_signed) {
    int64_t *codes = allocate(count * sizeof *codes);
    for (int64_t i = 0; i < count; i++)
        codes[i] = random_code(bits, is_signed);
    return codes;
}

static void *narrowed(const int64_t *codes, int64_t count, qp_dtype dtype) {
    size_t size = qp_dtype_size(dtype);
    char *values = allocate(count * size);
    for (int64_t i = 0; i < count; i++)
        memcpy(values + i * size, &codes[i], size);
    return values;
}

/* Compares with planes built one bit at a time. */
static void assert_planes(const qp_tensor *tensor, const int64_t *codes) {
    int64_t nbytes = qp_tensor_planes_nbytes(tensor), stride = qp_tensor_aligned_size(tensor) / 8;
    uint8_t *actual = allocate(nbytes), *expected = allocate(nbytes);
    int bits = qp_tensor_bits(tensor);
    for (int64_t i = 0, count = qp_tensor_size(tensor); i < count; i++)
        for (int plane = 0; plane < bits; plane++)
            expected[plane * stride + i / 8] |= (codes[i] >> plane & 1) << (7 - i % 8);
    assert_ok(qp_to_caffe2(tensor, QP_TWOS_COMPLEMENT, actual, nbytes, &error));
    assert_int_equal(memcmp(actual, expected, nbytes), 0);
    free(actual);
    free(expected);
}

/* Packs into a view between other codes, which must not change, and unpacks it again. */
static void check_round_trip(qp_dtype dtype, int bits, bool is_signed, int64_t first,
                             int64_t count) {
    int64_t total = first + count + 9;
    int64_t *codes = random_codes(total, bits, is_signed);
    qp_tensor *tensor, *view;
    assert_ok(qp_pack(ARRAY(codes, is_signed ? QP_INT64 : QP_UINT64, total), bits,
                      is_signed ? QP_SIGNED : QP_UNSIGNED, &tensor, &error));
    bool negatives = is_signed && qp_dtype_is_signed_integer(dtype);
    int room =
        dtype == QP_BOOL ? 1 : 8 * (int)qp_dtype_size(dtype) - qp_dtype_is_signed_integer(dtype);
    int width = (bits - is_signed < room ? bits - is_signed : room) + negatives;
    for (int64_t i = first; i < first + count; i++)
        codes[i] = width ? random_code(width, negatives) : 0;
    void *values = narrowed(codes + first, count, dtype);
    assert_ok(qp_tensor_slice(tensor, first, first + count, &view, &error));
    assert_ok(qp_pack_into(ARRAY(values, dtype, count), view, &error));
    assert_planes(tensor, codes);
    assert_planes(view, codes + first);

    void *back = allocate(count * qp_dtype_size(dtype));
    assert_ok(qp_unpack(tensor, first, count, dtype, back, &error));
    assert_int_equal(memcmp(back, values, count * qp_dtype_size(dtype)), 0);
    qp_tensor_free(view);
    qp_tensor_free(tensor);
    free(back);
    free(values);
    free(codes);
}

TEST(every_width_sign_and_type_round_trips) {
    for (qp_dtype dtype = QP_BOOL; dtype <= QP_INT64; dtype++)
        for (int bits = 1; bits <= QP_MAX_BITS; bits++)
            for (int is_signed = 0; is_signed < 2; is_signed++)
                check_round_trip(dtype, bits, is_signed, bits % 11, 150 + bits);
}

TEST(every_short_length_round_trips_at_every_bit_offset) {
    for (int64_t count = 0; count <= 140; count++)
        for (int64_t first = 0; first < 8; first++)
            check_round_trip(QP_INT8, 3, true, first, count);
}

TEST(tiles_threads_and_streaming_leave_no_seams) {
    check_round_trip(QP_UINT8, 4, false, 0, 4096);
    check_round_trip(QP_INT16, 13, true, 5, 300007);
    check_round_trip(QP_BOOL, 1, false, 3, 1200001);
    check_round_trip(QP_INT64, 9, true, 1, (16 << 20) / 8 + 77);
}

TEST(the_narrowest_type_is_chosen) {
    static const struct {
        int64_t low, high;
        qp_sign sign;
        int bits;
        bool is_signed;
    } cases[] = {{0, 0, QP_SIGN_AUTO, 1, false},
                 {0, 15, QP_SIGN_AUTO, 4, false},
                 {0, 16, QP_SIGN_AUTO, 5, false},
                 {-1, 0, QP_SIGN_AUTO, 1, true},
                 {-8, 7, QP_SIGN_AUTO, 4, true},
                 {-8, 8, QP_SIGN_AUTO, 5, true},
                 {-9, 0, QP_SIGN_AUTO, 5, true},
                 {0, 7, QP_SIGNED, 4, true},
                 {INT64_MIN, INT64_MAX, QP_SIGN_AUTO, 64, true}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        int64_t values[] = {cases[i].low, cases[i].high};
        qp_tensor *tensor;
        assert_ok(qp_pack(ARRAY(values, QP_INT64, 2), 0, cases[i].sign, &tensor, &error));
        assert_int_equal(qp_tensor_bits(tensor), cases[i].bits);
        assert_int_equal(qp_tensor_is_signed(tensor), cases[i].is_signed);
        assert_planes(tensor, values);
        qp_tensor_free(tensor);
    }
}

TEST(a_misfit_anywhere_names_the_width_needed) {
    enum { LENGTH = 600001 };
    int8_t *values = allocate(LENGTH), back = 5;
    qp_tensor *tensor;
    values[LENGTH - 1] = 16;
    assert_fails(qp_pack(ARRAY(values, QP_INT8, LENGTH), 4, QP_SIGN_AUTO, &tensor, &error),
                 QP_ERROR_OVERFLOW, "need 5 unsigned");
    values[7] = -1;
    assert_fails(qp_pack(ARRAY(values, QP_INT8, LENGTH), 8, QP_UNSIGNED, &tensor, &error),
                 QP_ERROR_OVERFLOW, "need 6 signed");
    assert_fails(
        qp_pack(ARRAY(&(uint64_t){UINT64_MAX}, QP_UINT64, 1), 0, QP_SIGNED, &tensor, &error),
        QP_ERROR_OVERFLOW, "need 65 signed");
    assert_fails(qp_pack(ARRAY(values, QP_FLOAT32, 1), 4, QP_SIGNED, &tensor, &error),
                 QP_ERROR_TYPE, "float32");
    assert_ok(qp_pack(ARRAY(values, QP_INT8, LENGTH), 0, QP_SIGN_AUTO, &tensor, &error));
    assert_fails(qp_unpack(tensor, 7, 1, QP_UINT8, &back, &error), QP_ERROR_OVERFLOW, "signed");
    assert_fails(qp_unpack(tensor, LENGTH, 1, QP_INT8, &back, &error), QP_ERROR_INDEX,
                 "out of range");
    assert_int_equal(back, 5);
    qp_tensor_free(tensor);
    free(values);
}

TEST(any_nonzero_byte_is_true) {
    qp_tensor *tensor;
    assert_ok(
        qp_pack(ARRAY(((uint8_t[]){2, 0, 255, 1}), QP_BOOL, 4), 0, QP_SIGN_AUTO, &tensor, &error));
    assert_int_equal(qp_tensor_bits(tensor), 1);
    assert_planes(tensor, (int64_t[]){1, 0, 1, 1});
    qp_tensor_free(tensor);
}

TEST(strides_byte_order_and_misalignment_do_not_matter) {
    const int64_t rows = 301, columns = 259;
    int64_t *codes = random_codes(rows * columns, 11, true);
    /* Column-major, with the rows reversed, big-endian, at an odd address. */
    uint8_t *bytes = allocate(rows * columns * 2 + 1), *origin = bytes + 1 + (rows - 1) * 2;
    const int64_t strides[] = {-2, rows * 2};
    for (int64_t i = 0; i < rows * columns; i++) {
        uint8_t *element = origin + i / columns * strides[0] + i % columns * strides[1];
        element[0] = codes[i] >> 8;
        element[1] = codes[i];
    }
    qp_tensor *tensor;
    qp_array array = {origin, QP_INT16, SHAPE(rows, columns), strides, true, NULL};
    assert_ok(qp_pack(&array, 11, QP_SIGNED, &tensor, &error));
    assert_planes(tensor, codes);
    qp_tensor_free(tensor);
    free(bytes);
    free(codes);
}

RUN_TESTS(cmocka_unit_test(every_width_sign_and_type_round_trips),
          cmocka_unit_test(every_short_length_round_trips_at_every_bit_offset),
          cmocka_unit_test(tiles_threads_and_streaming_leave_no_seams),
          cmocka_unit_test(the_narrowest_type_is_chosen),
          cmocka_unit_test(a_misfit_anywhere_names_the_width_needed),
          cmocka_unit_test(any_nonzero_byte_is_true),
          cmocka_unit_test(strides_byte_order_and_misalignment_do_not_matter))
