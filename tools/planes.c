/* One packed tensor for `info`: how its codes are spread, and what each plane takes on disk. */
#include "command.h"

enum { MOST_BINS = 32, BAR_WIDTH = 50 };

static __int128 value_of(qp_operand scalar) {
    return (__int128)scalar.high * ((__int128)1 << 64) + scalar.low;
}

/* Bins are 2^shift codes wide, so their numbers are the top planes. */
static qp_status count_bins(const qp_tensor *codes, int shift, int64_t low, int64_t bins,
                            int64_t *counts, qp_error *error) {
    qp_tensor *top = NULL, *numbers = NULL, *counted = NULL;
    bool failed = qp_tensor_top_planes(codes, qp_tensor_bits(codes) - shift, &top, error) ||
                  qp_tensor_codes(top, &numbers, error) ||
                  qp_histogram(numbers, qp_int(low), bins, NULL, &counted, error) ||
                  qp_unpack(counted, 0, bins, QP_INT64, counts, error);
    qp_tensor_free(top);
    qp_tensor_free(numbers);
    qp_tensor_free(counted);
    return failed ? error->status : QP_OK;
}

/* Jansson's integers are signed. */
static json_t *json_code(__int128 code) {
    return code > INT64_MAX ? json_sprintf("%llu", (unsigned long long)code)
                            : json_integer((json_int_t)code);
}

static qp_status add_histogram(const qp_tensor *codes, json_t *histogram, qp_error *error) {
    qp_operand least, greatest;
    if (qp_extremes(codes, &least, &greatest, error) != QP_OK)
        return error->status;
    __int128 low = value_of(least), high = value_of(greatest);
    int shift = 0;
    while ((high >> shift) - (low >> shift) >= MOST_BINS || high >> shift > INT64_MAX)
        shift++;
    int64_t counts[MOST_BINS] = {0}, first = (int64_t)(low >> shift);
    int64_t bins = (int64_t)(high >> shift) - first + 1;
    if (count_bins(codes, shift, first, bins, counts, error) != QP_OK)
        return error->status;
    for (int64_t i = 0; i < bins; i++) {
        __int128 width = (__int128)1 << shift, start = (first + i) * width;
        if (json_array_append_new(histogram, json_pack("{s:o, s:o, s:I}", "from", json_code(start),
                                                       "to", json_code(start + width - 1), "count",
                                                       (json_int_t)counts[i])))
            return no_memory(error);
    }
    return QP_OK;
}

qp_status describe_planes(const qp_file *file, const qp_entry *entry, json_t *description,
                          qp_error *error) {
    int64_t sizes[QP_MAX_BITS];
    if (qp_file_plane_sizes(file, entry, sizes, error) != QP_OK)
        return error->status;
    if (json_object_set_new(description, "plane_bytes", json_shape(entry->bits, sizes)) ||
        json_object_set_new(description, "histogram", json_array()))
        return no_memory(error);
    qp_load_options options = QP_OPTIONS(qp_load_options, .map = true);
    qp_tensor *tensor = NULL, *codes = NULL;
    bool failed =
        qp_file_read_tensor(file, entry, &options, &tensor, error) ||
        qp_tensor_codes(tensor, &codes, error) ||
        (entry->size && add_histogram(codes, json_object_get(description, "histogram"), error));
    qp_tensor_free(tensor);
    qp_tensor_free(codes);
    return failed ? error->status : QP_OK;
}

static void print_code(const json_t *code, int width) {
    if (json_is_string(code))
        printf("%*s", width, json_string_value(code));
    else
        printf("%*lld", width, json_integer_value(code));
}

static json_int_t count_of(const json_t *bin) {
    return json_integer_value(json_object_get(bin, "count"));
}

void print_planes(const json_t *description) {
    const json_t *histogram = json_object_get(description, "histogram"), *item;
    json_int_t most = 1;
    size_t i;
    json_array_foreach(histogram, i, item) most = count_of(item) > most ? count_of(item) : most;
    printf("\n%8s %12s\n", "code", "count");
    json_array_foreach(histogram, i, item) {
        const json_t *from = json_object_get(item, "from"), *to = json_object_get(item, "to");
        print_code(from, 8);
        printf(" %12lld  ", count_of(item));
        json_int_t length = (count_of(item) * BAR_WIDTH + most - 1) / most;
        for (int column = 0; column < (json_equal(from, to) ? length : BAR_WIDTH); column++)
            putchar(column < length ? '#' : ' ');
        if (!json_equal(from, to)) {
            fputs("  to ", stdout);
            print_code(to, 0);
        }
        putchar('\n');
    }
    printf("\n%8s %12s\n", "plane", "on disk");
    json_array_foreach(json_object_get(description, "plane_bytes"), i, item)
        printf("%8zu %12s\n", i, format_bytes(json_integer_value(item)).text);
}
