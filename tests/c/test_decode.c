/* Holds qp_dequantize, bit for bit, against the decoding rule written out plainly. */
#include "support.h"

#include <fenv.h>
#include <float.h>

typedef struct {
    int64_t rows, columns, group_size;
    int bits, dropped;
    bool is_signed, has_levels, has_offset, nested_scale;
} layout;

static float *random_floats(int64_t count) {
    float *values = allocate(count * sizeof *values);
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)random_normal();
    return values;
}

#define FLOATS(values, ...)                                                                        \
    ((qp_param){.kind = QP_PARAM_ARRAY, .array = *ARRAY(values, QP_FLOAT32, __VA_ARGS__)})

/* Replaces the scales by those of a 6-bit tensor. */
static qp_tensor *nest(float *scales, int64_t rows, int64_t groups) {
    qp_quantize_options options =
        QP_OPTIONS(qp_quantize_options, .bits = 6, .group_size = QP_GROUP_TENSOR);
    qp_tensor *nested;
    assert_ok(qp_quantize(ARRAY(scales, QP_FLOAT32, rows, groups), &options, &nested, &error));
    assert_ok(qp_dequantize(nested, 0, rows * groups, QP_FLOAT32, scales, &error));
    return nested;
}

#define DEFINE_RULE(name, real)                                                                    \
    static real name(const layout *form, int64_t code, const float *levels, real scale, real bias, \
                     real offset) {                                                                \
        real span = (real)(1 << form->dropped), level = (real)(code >> form->dropped);             \
        level = form->has_levels ? levels[code] : level * span + (span - 1) / 2;                   \
        return form->has_offset ? scale * (level + bias) + offset : scale * (level + bias);        \
    }

DEFINE_RULE(single_value, float)
DEFINE_RULE(double_value, double)

static void check_layout(layout form) {
    int64_t groups = (form.columns + form.group_size - 1) / form.group_size;
    int64_t size = form.rows * form.columns;
    int64_t *codes = allocate(size * sizeof *codes);
    for (int64_t i = 0; i < size; i++)
        codes[i] = random_code(form.bits, form.is_signed);
    float *scales = random_floats(form.rows * groups), *biases = random_floats(form.rows * groups);
    float *offsets = random_floats(form.rows * groups), *levels = random_floats(256);
    qp_tensor *nested = form.nested_scale ? nest(scales, form.rows, groups) : NULL, *whole, *tensor;
    qp_codes_options options = QP_OPTIONS(
        qp_codes_options, .bits = form.bits, .sign = form.is_signed ? QP_SIGNED : QP_UNSIGNED,
        .scale = FLOATS(scales, form.rows, groups), .bias = FLOATS(biases, form.rows, groups),
        .offset = FLOATS(offsets, form.rows, groups), .group_size = form.group_size,
        .levels = form.has_levels ? ARRAY(levels, QP_FLOAT32, 1 << form.bits) : NULL);
    options.offset.kind = form.has_offset ? QP_PARAM_ARRAY : QP_PARAM_ABSENT;
    if (nested)
        options.scale = (qp_param){.kind = QP_PARAM_TENSOR, .tensor = nested};
    assert_ok(
        qp_from_codes(ARRAY(codes, QP_INT64, form.rows, form.columns), &options, &whole, &error));
    assert_ok(qp_tensor_top_planes(whole, form.bits - form.dropped, &tensor, &error));

    int64_t first = (int64_t)(random_bits() % 40 % size), count = size - first;
    float *singles = allocate(count * sizeof *singles);
    double *doubles = allocate(count * sizeof *doubles);
    assert_ok(qp_dequantize(tensor, first, count, QP_FLOAT32, singles, &error));
    assert_ok(qp_dequantize(tensor, first, count, QP_FLOAT64, doubles, &error));
    for (int64_t i = first; i < size; i++) {
        int64_t g = i / form.columns * groups + i % form.columns / form.group_size;
        if (singles[i - first] !=
                single_value(&form, codes[i], levels, scales[g], biases[g], offsets[g]) ||
            doubles[i - first] !=
                double_value(&form, codes[i], levels, scales[g], biases[g], offsets[g]))
            fail_msg("element %lld, %d bits, groups of %lld", (long long)i, form.bits,
                     (long long)form.group_size);
    }
    qp_tensor_free(tensor);
    qp_tensor_free(whole);
    qp_tensor_free(nested);
    void *memory[] = {codes, scales, biases, offsets, levels, singles, doubles};
    for (size_t i = 0; i < COUNT(memory); i++)
        free(memory[i]);
}

TEST(every_form_follows_the_rule) {
    static const int64_t columns[] = {1, 27, 64, 147, 1857, 5000},
                         sizes[] = {1, 5, 32, 32, 100, 4099};
    for (int round = 0; round < 400; round++) {
        uint64_t choices = random_bits();
        layout form = {.rows = 1 + round % 7,
                       .columns = columns[random_bits() % COUNT(columns)],
                       .group_size = sizes[random_bits() % COUNT(sizes)],
                       .bits = 1 + (int)(random_bits() % (round % 4   ? 8
                                                          : round % 8 ? 16
                                                                      : 63)),
                       .is_signed = choices & 1,
                       .has_offset = choices & 2,
                       .nested_scale = choices & 4};
        form.has_levels = choices & 8 && form.bits <= 8 && !form.is_signed;
        form.dropped = choices & 48 || form.has_levels ? 0 : (int)(random_bits() % form.bits % 20);
        check_layout(form);
    }
}

TEST(threads_and_streaming_leave_no_seams) {
    check_layout(
        (layout){.rows = 2300, .columns = 1857, .group_size = 32, .bits = 4, .nested_scale = true});
}

static qp_tensor *scaled(const int32_t *codes, int64_t count, double scale) {
    qp_codes_options options =
        QP_OPTIONS(qp_codes_options, .scale = {QP_PARAM_SCALAR, scale, {0}, NULL});
    qp_tensor *tensor;
    assert_ok(qp_from_codes(ARRAY(codes, QP_INT32, count), &options, &tensor, &error));
    return tensor;
}

TEST(half_floats_round_to_nearest_even) {
    enum { LENGTH = 70001 };
    int32_t *codes = allocate(LENGTH * sizeof *codes);
    uint16_t *halves = allocate(LENGTH * sizeof *halves);
    for (int i = 0; i < LENGTH; i++)
        codes[i] = i % 2 ? -(i / 2) : i / 2;
    for (qp_dtype dtype = QP_FLOAT16; dtype <= QP_BFLOAT16; dtype++)
        for (int exponent = -28; exponent <= 0; exponent += 14) {
            qp_tensor *tensor = scaled(codes, LENGTH, ldexp(1, exponent));
            assert_ok(qp_dequantize(tensor, 0, LENGTH, dtype, halves, &error));
            for (int i = 2; i < LENGTH; i++) {
                double exact = ldexp(codes[i], exponent);
                int last_place =
                    dtype == QP_BFLOAT16 ? ilogb(exact) - 7 : (int)fmax(ilogb(exact) - 10, -24);
                assert_true(qp_float_value(dtype, &halves[i]) ==
                            ldexp(nearbyint(ldexp(exact, -last_place)), last_place));
            }
            qp_tensor_free(tensor);
        }
    free(codes);
    free(halves);
}

TEST(results_saturate_and_keep_minus_zero) {
    const double limits[] = {[QP_FLOAT16] = 65504,
                             [QP_BFLOAT16] = 0x1.fep127,
                             [QP_FLOAT32] = FLT_MAX,
                             [QP_FLOAT64] = DBL_MAX};
    for (int32_t last = -9; last <= 9; last += 18) {
        qp_tensor *tensor = scaled((int32_t[]){0, 9, last}, 3, -1e308);
        for (qp_dtype dtype = QP_FLOAT16; dtype <= QP_FLOAT64; dtype++) {
            _Alignas(double) char out[3 * sizeof(double)];
            size_t size = qp_dtype_size(dtype);
            assert_ok(qp_dequantize(tensor, 0, 3, dtype, out, &error));
            assert_true(qp_float_value(dtype, out) == 0 && signbit(qp_float_value(dtype, out)));
            assert_true(qp_float_value(dtype, out + size) == -limits[dtype]);
            assert_true(qp_float_value(dtype, out + 2 * size) == copysign(limits[dtype], -last));
        }
        qp_tensor_free(tensor);
    }
}

TEST(the_callers_rounding_mode_is_ignored_and_kept) {
    qp_tensor *tensor = scaled((int32_t[]){3}, 1, 0.1);
    float value;
    fesetround(FE_DOWNWARD);
    qp_status status = qp_dequantize(tensor, 0, 1, QP_FLOAT32, &value, &error);
    int mode = fegetround();
    fesetround(FE_TONEAREST);
    assert_ok(status);
    assert_int_equal(mode, FE_DOWNWARD);
    assert_true(value == 0x1.333334p-2F);
    qp_tensor_free(tensor);
}

RUN_TESTS(cmocka_unit_test(every_form_follows_the_rule),
          cmocka_unit_test(threads_and_streaming_leave_no_seams),
          cmocka_unit_test(half_floats_round_to_nearest_even),
          cmocka_unit_test(results_saturate_and_keep_minus_zero),
          cmocka_unit_test(the_callers_rounding_mode_is_ignored_and_kept))
