/* What the table of operations does not see: result types, views, messages and bad arguments. */
#include "support.h"

static qp_tensor *tensors[16];
static size_t tensor_count;

/* A place for a result, which lasts until the end of the test. */
static qp_tensor **fresh(void) {
    assert_true(tensor_count < COUNT(tensors));
    return &tensors[tensor_count++];
}

#define LAST (tensors[tensor_count - 1])

static int free_tensors(__attribute__((unused)) void **state) {
    for (; tensor_count; tensors[--tensor_count] = NULL)
        qp_tensor_free(LAST);
    return 0;
}

/* 0, 1, 2 and so on. */
static qp_tensor *counting(int64_t rows, int64_t columns) {
    qp_tensor *flat, **out = fresh();
    assert_ok(qp_arange(qp_int(0), qp_int(rows * columns), qp_int(1), NULL, &flat, &error));
    assert_ok(qp_tensor_reshape(flat, SHAPE(rows, columns), out, &error));
    qp_tensor_free(flat);
    return *out;
}

static int64_t code_at(const qp_tensor *tensor, int64_t index) {
    int64_t code;
    assert_ok(qp_unpack(tensor, index, 1, QP_INT64, &code, &error));
    return code;
}

/* A negative width is a signed one. */
static void assert_type(const qp_tensor *tensor, int width) {
    assert_int_equal(qp_tensor_bits(tensor) * (qp_tensor_is_signed(tensor) ? -1 : 1), width);
}

TEST(results_get_the_planes_that_the_types_need) {
    qp_operand four = qp_of(counting(4, 4));
    static const struct {
        qp_operation operation;
        int width;
    } rules[] = {{QP_ADD, 5},  {QP_SUBTRACT, -5},   {QP_MULTIPLY, 8}, {QP_MAXIMUM, 4},
                 {QP_LESS, 1}, {QP_SHIFT_LEFT, 19}, {QP_POWER, 59}};
    for (size_t i = 0; i < COUNT(rules); i++) {
        assert_ok(qp_binary(rules[i].operation, four, four, NULL, fresh(), &error));
        assert_type(LAST, rules[i].width);
    }
    assert_ok(qp_reduce(QP_SUM, four.tensor, QP_ALL_AXES, NULL, fresh(), &error));
    assert_type(LAST, 8);
    assert_ok(qp_matmul(four.tensor, four.tensor, NULL, fresh(), &error));
    assert_type(LAST, 10);
    assert_ok(qp_binary(QP_MULTIPLY, four, qp_uint(UINT64_C(1) << 60), NULL, fresh(), &error));
    assert_type(LAST, 64);
    qp_operand widest = qp_of(LAST);
    assert_fails(qp_binary(QP_MULTIPLY, widest, qp_int(2), NULL, fresh(), &error),
                 QP_ERROR_OVERFLOW, "65 unsigned bits or more");
}

TEST(a_run_is_a_view_and_any_other_slice_is_read_only) {
    qp_tensor *grid = counting(3, 4);
    assert_ok(qp_slice(grid, 2, (qp_range[]){{1, 2, 1}, {1, QP_OPEN, 1}}, NULL, fresh(), &error));
    assert_ok(qp_slice_assign(LAST, 0, NULL, qp_int(15), QP_CHECK, &error));
    assert_int_equal(code_at(grid, 4), 4);
    assert_int_equal(code_at(grid, 5), 15);
    assert_ok(qp_swap_axes(grid, 0, -1, NULL, fresh(), &error));
    qp_tensor *copy = LAST;
    assert_false(qp_tensor_is_writable(copy));
    assert_fails(qp_slice_assign(copy, 0, NULL, qp_int(0), QP_CHECK, &error), QP_ERROR_ARGUMENT,
                 "read-only");
    assert_fails(qp_tensor_set_bit(copy, 0, 0, true, &error), QP_ERROR_ARGUMENT, "read-only");
    qp_result into = QP_OPTIONS(qp_result, .into = copy);
    assert_fails(qp_unary(QP_CAST, qp_int(0), &into, NULL, &error), QP_ERROR_ARGUMENT, "read-only");
    assert_ok(qp_tensor_copy(copy, fresh(), &error));
    assert_true(qp_tensor_is_writable(LAST));
}

TEST(bad_arguments_are_named) {
    qp_tensor *grid = counting(2, 3), *other = counting(3, 2), *out = NULL;
    qp_operand a = qp_of(grid);
    assert_fails(qp_binary(QP_ADD, a, qp_of(other), NULL, &out, &error), QP_ERROR_ARGUMENT,
                 "[2, 3] and [3, 2]");
    assert_fails(qp_binary(QP_ABS, a, a, NULL, &out, &error), QP_ERROR_ARGUMENT, "of 2 operands");
    assert_fails(qp_binary(QP_ADD, a, (qp_operand){.high = INT64_MAX}, NULL, &out, &error),
                 QP_ERROR_OVERFLOW, "2^96");
    assert_fails(qp_reduce(QP_SUM, grid, 2, NULL, &out, &error), QP_ERROR_INDEX, "axis 2");
    assert_fails(qp_reduce(QP_REDUCTION_END, grid, 0, NULL, &out, &error), QP_ERROR_ARGUMENT,
                 "qp_reduction");
    assert_fails(qp_scan(QP_MEAN, grid, 0, NULL, &out, &error), QP_ERROR_ARGUMENT, "can run");
    assert_fails(qp_sort(grid, -3, false, NULL, &out, NULL, &error), QP_ERROR_INDEX, "axis -3");
    assert_fails(qp_permute(grid, 2, (int[]){0, -2}, NULL, &out, &error), QP_ERROR_ARGUMENT,
                 "twice");
    assert_fails(qp_expand(grid, SHAPE(3), NULL, &out, &error), QP_ERROR_ARGUMENT, "broadcast");
    assert_fails(qp_unfold(grid, 1, 4, 1, NULL, &out, &error), QP_ERROR_ARGUMENT, "windows");
    assert_fails(qp_tile(grid, 0, INT64_MAX, NULL, &out, &error), QP_ERROR_ARGUMENT, "elements");
    assert_fails(qp_take(grid, 0, other, NULL, &out, &error), QP_ERROR_INDEX, "index 5");
    assert_fails(qp_mask_select(grid, other, NULL, &out, &error), QP_ERROR_INDEX, "mask");
    assert_fails(qp_matmul(grid, grid, NULL, &out, &error), QP_ERROR_ARGUMENT, "multiply");
    assert_fails(qp_hamming(grid, other, NULL, &out, &error), QP_ERROR_ARGUMENT,
                 "rows of one length");
    assert_fails(qp_arange(a, a, a, NULL, &out, &error), QP_ERROR_TYPE, "scalar");
    assert_fails(qp_put(grid, 0, other, a, QP_ASSIGN, QP_CHECK, &error), QP_ERROR_INDEX, "index");
    qp_result wrong_shape = QP_OPTIONS(qp_result, .into = other);
    assert_fails(qp_scan(QP_MAX, grid, 0, &wrong_shape, NULL, &error), QP_ERROR_ARGUMENT,
                 "the output [3, 2]");
    qp_result sign_alone = QP_OPTIONS(qp_result, .is_signed = true);
    assert_fails(qp_unary(QP_CAST, a, &sign_alone, &out, &error), QP_ERROR_ARGUMENT, "bits");
    assert_null(out);
    assert_int_equal(code_at(grid, 5), 5);
    assert_int_equal(code_at(other, 5), 5);
}

TEST(parameters_move_with_rows_or_are_refused) {
    const float scales[] = {0.5F, 2, 4};
    qp_codes_options options = QP_OPTIONS(
        qp_codes_options, .scale = {QP_PARAM_ARRAY, .array = *ARRAY(scales, QP_FLOAT32, 3, 1)});
    qp_tensor *codes = counting(3, 2), *out = NULL;
    assert_ok(qp_from_packed_codes(codes, &options, fresh(), &error));
    qp_tensor *scaled = LAST;
    assert_ok(qp_flip(scaled, 1, (int[]){0}, NULL, fresh(), &error));
    float values[6];
    assert_ok(qp_dequantize(LAST, 0, 6, QP_FLOAT32, values, &error));
    assert_memory_equal(values, ((float[]){16, 20, 4, 6, 0, 0.5F}), sizeof values);
    assert_fails(qp_swap_axes(scaled, 0, 1, NULL, &out, &error), QP_ERROR_ARGUMENT, "groups");
    assert_fails(qp_unary(QP_NEGATE, qp_of(scaled), NULL, &out, &error), QP_ERROR_TYPE, "codes");
    options.dropped = 62;
    assert_fails(qp_from_packed_codes(codes, &options, &out, &error), QP_ERROR_ARGUMENT, "0 to 61");
    assert_null(out);
}

TEST(sparse_tensors_flatten_and_come_back_as_views) {
    qp_sparse parts[] = {{counting(2, 2), counting(2, 3)}, {counting(2, 9), counting(9, 1)}}, flat,
              views[2];
    assert_ok(qp_flatten_sparse(parts, 2, &flat, &error));
    *fresh() = flat.indices;
    *fresh() = flat.values;
    assert_ok(qp_unflatten_sparse(flat, parts, 2, views, &error));
    for (int i = 0; i < 2; i++) {
        *fresh() = views[i].indices;
        *fresh() = views[i].values;
    }
    assert_int_equal(qp_tensor_shape(views[1].indices)[1], 9);
    assert_int_equal(code_at(views[1].indices, 17), 17);
    assert_ok(qp_slice_assign(views[1].values, 0, NULL, qp_int(3), QP_CHECK, &error));
    assert_int_equal(code_at(flat.values, 5), 5);
    assert_int_equal(code_at(flat.values, 6), 3);
    parts[1].values = parts[0].values;
    assert_fails(qp_unflatten_sparse(flat, parts, 2, views, &error), QP_ERROR_ARGUMENT,
                 "templates");
}

#define TIDY_TEST(name) cmocka_unit_test_teardown(name, free_tensors)

RUN_TESTS(TIDY_TEST(results_get_the_planes_that_the_types_need),
          TIDY_TEST(a_run_is_a_view_and_any_other_slice_is_read_only),
          TIDY_TEST(bad_arguments_are_named), TIDY_TEST(parameters_move_with_rows_or_are_refused),
          TIDY_TEST(sparse_tensors_flatten_and_come_back_as_views))
