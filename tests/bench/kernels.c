/* Times the C API over widths, types, sizes and offsets, in G elements/s.
 * An argument keeps only the rows whose names contain it. */
#include <qplanes/qplanes.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { COLUMNS = 1857, MOST_ROWS = 18000, SAMPLES = 7, HUGE_PAGE = 2 << 20 };

typedef enum { PACK, UNPACK, QUANTIZE, DEQUANTIZE } operation;

typedef struct {
    const char *name;
    operation operation;
    qp_dtype dtype;
    int bits, group_size;
    enum { PLAIN, OFFSET, TRANSPOSED, TOP_PLANES, PRUNED } twist;
} workload;

static const workload workloads[] = {
    {"pack bool", PACK, QP_BOOL, 1, 0, PLAIN},
    {"pack uint8, 3 bits", PACK, QP_UINT8, 3, 0, PLAIN},
    {"pack uint8, 7 bits, odd offset", PACK, QP_UINT8, 7, 0, OFFSET},
    {"pack uint8, 4 bits, transposed", PACK, QP_UINT8, 4, 0, TRANSPOSED},
    {"pack int32, 13 bits", PACK, QP_INT32, 13, 0, PLAIN},
    {"pack int64, 5 bits", PACK, QP_INT64, 5, 0, PLAIN},
    {"pack int64, 64 bits", PACK, QP_INT64, 64, 0, PLAIN},
    {"unpack bool", UNPACK, QP_BOOL, 1, 0, PLAIN},
    {"unpack uint8, 3 bits", UNPACK, QP_UINT8, 3, 0, PLAIN},
    {"unpack uint8, 7 bits, odd offset", UNPACK, QP_UINT8, 7, 0, OFFSET},
    {"unpack int32, 13 bits", UNPACK, QP_INT32, 13, 0, PLAIN},
    {"unpack int64, 5 bits", UNPACK, QP_INT64, 5, 0, PLAIN},
    {"unpack int64, 64 bits", UNPACK, QP_INT64, 64, 0, PLAIN},
    {"quantize float32, 4 bits", QUANTIZE, QP_FLOAT32, 4, 32, PLAIN},
    {"quantize float32, 4 bits, pruned", QUANTIZE, QP_FLOAT32, 4, 32, PRUNED},
    {"quantize float32, 4 bits, transposed", QUANTIZE, QP_FLOAT32, 4, 32, TRANSPOSED},
    {"quantize bfloat16, 3 bits", QUANTIZE, QP_BFLOAT16, 3, 32, PLAIN},
    {"quantize float16, 5 bits, groups of 128", QUANTIZE, QP_FLOAT16, 5, 128, PLAIN},
    {"quantize float64, 12 bits", QUANTIZE, QP_FLOAT64, 12, 32, PLAIN},
    {"quantize float32, 4 bits, per row", QUANTIZE, QP_FLOAT32, 4, QP_GROUP_ROW, PLAIN},
    {"quantize float32, 8 bits, per tensor", QUANTIZE, QP_FLOAT32, 8, QP_GROUP_TENSOR, PLAIN},
    {"dequantize float32, 4 bits", DEQUANTIZE, QP_FLOAT32, 4, 32, PLAIN},
    {"dequantize float16, 5 bits, odd offset", DEQUANTIZE, QP_FLOAT16, 5, 32, OFFSET},
    {"dequantize bfloat16, 3 bits", DEQUANTIZE, QP_BFLOAT16, 3, 32, PLAIN},
    {"dequantize float32, top 4 of 8 bits", DEQUANTIZE, QP_FLOAT32, 8, 32, TOP_PLANES},
    {"dequantize float32, 7 bits, per row", DEQUANTIZE, QP_FLOAT32, 7, QP_GROUP_ROW, PLAIN},
    {"dequantize float64, 12 bits", DEQUANTIZE, QP_FLOAT64, 12, 32, PLAIN},
};

static qp_error error;

static void check(qp_status status) {
    if (status != QP_OK) {
        fprintf(stderr, "%s\n", error.message);
        exit(EXIT_FAILURE);
    }
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static int compare(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Random codes, or random floats with a bell-shaped spread. */
static void fill(const workload *work, int64_t count, void *values) {
    static uint64_t state = 1;
    uint16_t *codes = values;
    for (int64_t i = 0; i < count; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        int bell = (int)((state >> 54) + (state >> 44 & 1023) + (state >> 34 & 1023));
        codes[i] = work->twist == PRUNED && state >> 33 & 1 ? 0 : 2 * bell - 3069;
    }
    bool is_float = qp_dtype_is_float(work->dtype);
    qp_array array = {.data = codes, .dtype = QP_INT16, .ndim = 1, .shape = &count};
    qp_tensor *all, *top;
    check(qp_pack(&array, 13, QP_SIGNED, &all, &error));
    if (is_float) {
        check(qp_dequantize(all, 0, count, work->dtype, values, &error));
    } else {
        /* The sign of each number is random, and fits any type. */
        check(qp_tensor_top_planes(all, 1, &top, &error));
        check(qp_unpack(top, 0, count, QP_INT8, values, &error));
        for (int64_t i = count, size = (int64_t)qp_dtype_size(work->dtype); i--;) {
            uint64_t code = ((uint8_t *)values)[i] & 1;
            memcpy((char *)values + i * size, &code, size);
        }
        qp_tensor_free(top);
    }
    qp_tensor_free(all);
}

static qp_tensor *encode(const workload *work, const qp_array *array) {
    qp_quantize_options options =
        QP_OPTIONS(qp_quantize_options, .bits = work->bits, .group_size = work->group_size);
    qp_tensor *tensor;
    check(work->operation <= UNPACK ? qp_pack(array, work->bits, QP_UNSIGNED, &tensor, &error)
                                    : qp_quantize(array, &options, &tensor, &error));
    return tensor;
}

static void run_once(const workload *work, const qp_array *array, qp_tensor *tensor, void *out) {
    if (work->operation == PACK)
        check(qp_pack_into(array, tensor, &error));
    else if (work->operation == QUANTIZE)
        qp_tensor_free(encode(work, array));
    else
        check((work->operation == UNPACK ? qp_unpack : qp_dequantize)(
            tensor, 0, qp_tensor_size(tensor), work->dtype, out, &error));
}

static double measure(const workload *work, int64_t rows, void *values) {
    int64_t size = (int64_t)qp_dtype_size(work->dtype), skipped = work->twist == OFFSET;
    int64_t shape[] = {rows + skipped, COLUMNS}, transposed[] = {size, size * rows};
    qp_array array = {values, work->dtype, 2, shape, work->twist == TRANSPOSED ? transposed : NULL,
                      false,  NULL};
    qp_tensor *whole = encode(work, &array), *view;
    check(work->twist == TOP_PLANES ? qp_tensor_top_planes(whole, work->bits / 2, &view, &error)
                                    : qp_tensor_slice(whole, skipped, shape[0], &view, &error));
    shape[0] = rows;
    double times[SAMPLES];
    int64_t calls = 1 + 2000 / rows;
    for (int sample = 0; sample < SAMPLES; sample++) {
        double start = seconds();
        for (int64_t call = 0; call < calls; call++)
            run_once(work, &array, view, values);
        times[sample] = (seconds() - start) / (double)calls;
    }
    qp_tensor_free(view);
    qp_tensor_free(whole);
    qsort(times, SAMPLES, sizeof times[0], compare);
    return (double)rows * COLUMNS / times[SAMPLES / 2] / 1e9;
}

int main(int count, char **words) {
    static const int64_t row_counts[] = {3, 60, 600, MOST_ROWS};
    int64_t elements = (int64_t)(MOST_ROWS + 1) * COLUMNS;
    size_t nbytes = (elements * sizeof(double) / HUGE_PAGE + 1) * HUGE_PAGE;
    void *values = aligned_alloc(HUGE_PAGE, nbytes);
    if (!values)
        return EXIT_FAILURE;
    madvise(values, nbytes, MADV_HUGEPAGE);
    printf("%s, %d threads; rows of %d\n%-42s", qp_instruction_set(), qp_thread_count(), COLUMNS,
           "rows");
    for (size_t i = 0; i < sizeof row_counts / sizeof row_counts[0]; i++)
        printf("%8d", (int)row_counts[i]);
    for (const workload *work = workloads; work < workloads + sizeof workloads / sizeof *work;
         work++) {
        if (count > 1 && !strstr(work->name, words[1]))
            continue;
        fill(work, elements, values);
        printf("\n%-42s", work->name);
        for (size_t i = 0; i < sizeof row_counts / sizeof row_counts[0]; i++)
            printf("%8.2f", measure(work, row_counts[i], values));
    }
    putchar('\n');
    free(values);
    return EXIT_SUCCESS;
}
