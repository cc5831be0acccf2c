/* ggml's tensor types, by their numbers in a GGUF file. */
#include "convert/gguf.h"

#include <math.h>

static float iq4_level(int code) {
    static const int8_t levels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                    1,    13,   25,  38,  53,  69,  89,  113};
    return levels[code];
}

/* ggml doubles the 4-bit floats and halves their scale, and has no negative zero. */
static float doubled_e2m1(int code) {
    static const int8_t magnitudes[] = {0, 1, 2, 3, 4, 6, 8, 12};
    return (float)(code < 8 ? magnitudes[code] : -magnitudes[code - 8]);
}

static float halved_e8m0(int code) {
    return (float)ldexp(1, code - 128);
}

// clang-format off
#define BITS(byte_, count_, width_, run_, per_byte_, ...) \
    {.byte = (byte_), .count = (count_), .width = (width_), .run = (run_), \
     .per_byte = (per_byte_), __VA_ARGS__}
#define NIBBLES(byte, count, run) BITS(byte, count, 4, run, 2)
#define SCALE(at) .params[QP_SCALE] = {.is_half = true, .byte = (at)}
#define NEGATED_SCALE(at) .params[QP_SCALE] = {.is_half = true, .negated = true, .byte = (at)}
#define OFFSET(at) .params[QP_OFFSET] = {.is_half = true, .byte = (at)}
#define NESTED(role, form) .params[role] = {.nested = &(form)}

static const qp_block_tensor
    q2_scales = {16, 4, .fields = {BITS(0, 16, 4, 16, 1)}, SCALE(80)},
    q2_minimums = {16, 4, .fields = {BITS(0, 16, 4, 16, 1, .shift = 4)}, NEGATED_SCALE(82)},
    q3_scales = {16, 6, .bias = -32, SCALE(108),
                 .fields = {NIBBLES(96, 16, 8), BITS(104, 16, 2, 4, 4, .to_bit = 4)}},
    /* Q4_K and Q5_K: four of each are whole, and the other four are split. */
    k_scales = {8, 6, SCALE(0),
                .fields = {BITS(4, 4, 6, 4, 1), BITS(12, 4, 4, 4, 1, .first = 4),
                           BITS(4, 4, 2, 4, 1, .shift = 6, .first = 4, .to_bit = 4)}},
    k_minimums = {8, 6, NEGATED_SCALE(2),
                  .fields = {BITS(8, 4, 6, 4, 1), BITS(12, 4, 4, 4, 1, .shift = 4, .first = 4),
                             BITS(8, 4, 2, 4, 1, .shift = 6, .first = 4, .to_bit = 4)}},
    q6_scales = {16, 8, true, .fields = {BITS(192, 16, 8, 16, 1)}, SCALE(208)},
    iq4_scales = {8, 6, .bias = -32, SCALE(0),
                  .fields = {NIBBLES(4, 8, 1), BITS(2, 8, 2, 1, 4, .to_bit = 4)}},
    exponents = {1, 8, .level = halved_e8m0, .overflows_from = 253,
                 .fields = {BITS(0, 1, 8, 1, 1)}};

#define PLAIN(name_, dtype) {{.name = (name_)}, dtype}
#define REFUSED(name) PLAIN(name, QP_NO_DTYPE)
#define BLOCKS(name, nbytes, ...) {{name, nbytes, {__VA_ARGS__}}, QP_NO_DTYPE}

static const qp_gguf_type types[] = {
    [0] = PLAIN("F32", QP_FLOAT32),
    [1] = PLAIN("F16", QP_FLOAT16),
    [2] = BLOCKS("Q4_0", 18, 32, 4, .bias = -8, SCALE(0), .fields = {NIBBLES(2, 32, 16)}),
    [3] = BLOCKS("Q4_1", 20, 32, 4, SCALE(0), OFFSET(2), .fields = {NIBBLES(4, 32, 16)}),
    [6] = BLOCKS("Q5_0", 22, 32, 5, .bias = -16, SCALE(0),
                 .fields = {NIBBLES(6, 32, 16), BITS(2, 32, 1, 1, 8, .to_bit = 4)}),
    [7] = BLOCKS("Q5_1", 24, 32, 5, SCALE(0), OFFSET(2),
                 .fields = {NIBBLES(8, 32, 16), BITS(4, 32, 1, 1, 8, .to_bit = 4)}),
    [8] = BLOCKS("Q8_0", 34, 32, 8, true, SCALE(0), .fields = {BITS(2, 32, 8, 32, 1)}),
    [9] = REFUSED("Q8_1"),
    [10] = BLOCKS("Q2_K", 84, 256, 2, NESTED(QP_SCALE, q2_scales), NESTED(QP_OFFSET, q2_minimums),
                  .fields = {BITS(16, 256, 2, 32, 4)}),
    [11] = BLOCKS("Q3_K", 110, 256, 3, .bias = -4, NESTED(QP_SCALE, q3_scales),
                  .fields = {BITS(32, 256, 2, 32, 4), BITS(0, 256, 1, 32, 8, .to_bit = 2)}),
    [12] = BLOCKS("Q4_K", 144, 256, 4, NESTED(QP_SCALE, k_scales), NESTED(QP_OFFSET, k_minimums),
                  .fields = {NIBBLES(16, 256, 32)}),
    [13] = BLOCKS("Q5_K", 176, 256, 5, NESTED(QP_SCALE, k_scales), NESTED(QP_OFFSET, k_minimums),
                  .fields = {NIBBLES(48, 256, 32), BITS(16, 256, 1, 32, 8, .to_bit = 4)}),
    [14] = BLOCKS("Q6_K", 210, 256, 6, .bias = -32, NESTED(QP_SCALE, q6_scales),
                  .fields = {NIBBLES(0, 256, 64), BITS(128, 256, 2, 32, 4, .to_bit = 4)}),
    [15] = REFUSED("Q8_K"),
    [16] = REFUSED("IQ2_XXS"),
    [17] = REFUSED("IQ2_XS"),
    [18] = REFUSED("IQ3_XXS"),
    [19] = REFUSED("IQ1_S"),
    [20] = BLOCKS("IQ4_NL", 18, 32, 4, .level = iq4_level, SCALE(0),
                  .fields = {NIBBLES(2, 32, 16)}),
    [21] = REFUSED("IQ3_S"),
    [22] = REFUSED("IQ2_S"),
    [23] = BLOCKS("IQ4_XS", 136, 256, 4, .level = iq4_level, NESTED(QP_SCALE, iq4_scales),
                  .fields = {NIBBLES(8, 256, 16)}),
    [24] = PLAIN("I8", QP_INT8),
    [25] = PLAIN("I16", QP_INT16),
    [26] = PLAIN("I32", QP_INT32),
    [27] = PLAIN("I64", QP_INT64),
    [28] = PLAIN("F64", QP_FLOAT64),
    [29] = REFUSED("IQ1_M"),
    [30] = PLAIN("BF16", QP_BFLOAT16),
    [34] = REFUSED("TQ1_0"),
    [35] = BLOCKS("TQ2_0", 66, 256, 2, .bias = -1, SCALE(64), .fields = {BITS(0, 256, 2, 32, 4)}),
    [39] = BLOCKS("MXFP4", 17, 32, 4, .level = doubled_e2m1, NESTED(QP_SCALE, exponents),
                  .fields = {NIBBLES(1, 32, 16)}),
    [40] = REFUSED("NVFP4"),
    [41] = REFUSED("Q1_0"),
};
// clang-format on

const qp_gguf_type *qp_gguf_type_of(uint64_t number) {
    return number < QP_COUNT(types) && types[number].layout.name ? &types[number] : NULL;
}
