/* Prints a hash of many results, to compare one processor with another. */
#include <qplanes/qplanes.h>

#include <math.h>
#include <stdio.h>

enum { ROWS = 70, COLUMNS = 301, SIZE = ROWS * COLUMNS };

static uint64_t hash(const void *bytes, size_t nbytes) {
    uint64_t value = 0xcbf29ce484222325;
    for (size_t i = 0; i < nbytes; i++)
        value = (value ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
    return value;
}

/* Their rounding differs between processors, so products are checked here and not hashed. */
static bool multiplies(const qp_tensor *tensor, int round) {
    static float values[SIZE], x[40 * COLUMNS], out[40 * COLUMNS];
    bool first = round % 2;
    int64_t rows = round % 3 ? 2 : 40, inputs = first ? ROWS : COLUMNS, outputs = SIZE / inputs;
    /* Rounding to int8 keeps these as they are. */
    for (int i = 0; i < rows * inputs; i++)
        x[i] = i % inputs % 32 ? (float)(i * 37 % 255 - 127) : 127;
    qp_linear_options options =
        QP_OPTIONS(qp_linear_options, .inputs_first = first, .int8_activations = round % 7 < 4);
    qp_array array = {x, QP_FLOAT32, 2, (int64_t[]){rows, inputs}, NULL, false, NULL};
    bool right = !qp_dequantize(tensor, 0, SIZE, QP_FLOAT32, values, NULL) &&
                 !qp_linear(&array, tensor, &options, out, NULL);
    for (int64_t i = 0; right && i < rows * outputs; i++) {
        double sum = 0;
        for (int64_t k = 0; k < inputs; k++)
            sum += (double)x[i / outputs * inputs + k] *
                   values[first ? k * COLUMNS + i % outputs : i % outputs * COLUMNS + k];
        right = fabs(out[i] - sum) < 0.01;
    }
    return right;
}

int main(void) {
    static int64_t codes[SIZE];
    static double values[SIZE], decoded[SIZE];
    const int64_t shape[] = {ROWS, COLUMNS},
                  group_sizes[] = {32, 45, QP_GROUP_ROW, QP_GROUP_TENSOR};
    uint64_t state = 1;
    for (int round = 0; round < 128; round++) {
        int width = 1 + round % 64;
        for (int i = 0; i < SIZE; i++) {
            state = state * 6364136223846793005U + 1442695040888963407U;
            codes[i] = i % 97 ? (int64_t)state >> (64 - width) : 0;
        }
        qp_dtype dtype = QP_FLOAT16 + round / 3 % 4;
        qp_codes_options coding =
            QP_OPTIONS(qp_codes_options, .scale.kind = QP_PARAM_SCALAR,
                       .scale.scalar = 3.0 / (double)(UINT64_MAX >> (64 - width)));
        qp_quantize_options options =
            QP_OPTIONS(qp_quantize_options, .bits = 1 + round % 16,
                       .group_size = group_sizes[round / 16 % 4], .symmetric = round % 5 == 0);
        qp_tensor *source, *tensor;
        if (qp_from_codes(&(qp_array){codes, QP_INT64, 2, shape, NULL, false, NULL}, &coding,
                          &source, NULL) ||
            qp_dequantize(source, 0, SIZE, dtype, values, NULL) ||
            qp_quantize(&(qp_array){values, dtype, 2, shape, NULL, false, NULL}, &options, &tensor,
                        NULL) ||
            qp_dequantize(tensor, 3, SIZE - 3, dtype, decoded, NULL) ||
            qp_unpack(tensor, 3, SIZE - 3, QP_INT64, codes, NULL) || !multiplies(tensor, round))
            return 1;
        printf("%016llx %016llx %016llx %a\n", (unsigned long long)hash(values, sizeof values),
               (unsigned long long)hash(decoded, sizeof decoded),
               (unsigned long long)hash(codes, sizeof codes), qp_tensor_quality(tensor).error);
        qp_tensor_free(source);
        qp_tensor_free(tensor);
    }
    return 0;
}
