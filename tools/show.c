#include "command.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>

/* Without a slice, a corner of the tensor. */
enum { CORNER_LAST_AXES = 8, CORNER_OTHER_AXES = 2 };

typedef struct {
    int64_t start, step, count;
    bool is_index; /* the axis is left out of the result */
} selection;

typedef struct {
    const qp_entry *entry;
    selection axes[QP_MAX_RANK];
    qp_tensor *tensor;
    qp_memory *array;
    qp_dtype dtype;
    bool as_json;
} slice_view;

/* One part of start:stop:step. An empty part leaves `*out` as it is. */
static bool parse_part(const char *text, int64_t *out, bool *given) {
    text = text ? text + strspn(text, " ") : "";
    *given = *text;
    if (!*given)
        return true;
    char *end;
    errno = 0;
    *out = strtoll(text, &end, 10);
    return !errno && end > text && !end[strspn(end, " ")] && *out > INT64_MIN;
}

static int64_t resolve_bound(int64_t bound, int64_t length, bool backwards) {
    bound += bound < 0 ? length : 0;
    return bound < 0 ? -backwards : bound >= length ? length - backwards : bound;
}

/* As Python reads an index or a slice. */
static bool parse_selection(char *text, int64_t length, selection *out) {
    int64_t parts[3] = {0, 0, 1};
    bool given[3], is_index = !strchr(text, ':');
    for (int i = 0; i < 3; i++)
        if (!parse_part(strsep(&text, ":"), &parts[i], &given[i]))
            return false;
    int64_t step = parts[2];
    if (is_index) {
        *out = (selection){parts[0] + (parts[0] < 0 ? length : 0), 1, 1, true};
        return given[0] && out->start >= 0 && out->start < length;
    }
    if (text || step == 0)
        return false;
    bool backwards = step < 0;
    int64_t start = given[0]    ? resolve_bound(parts[0], length, backwards)
                    : backwards ? length - 1
                                : 0;
    int64_t stop = given[1] ? resolve_bound(parts[1], length, backwards) : backwards ? -1 : length;
    int64_t span = backwards ? start - stop : stop - start;
    *out = (selection){start, step, span > 0 ? (span - 1) / llabs(step) + 1 : 0, false};
    return true;
}

static bool select_axes(slice_view *view, char *slice) {
    const qp_entry *entry = view->entry;
    bool corner = !slice;
    if (slice) {
        slice += *slice == '[';
        slice[strcspn(slice, "]")] = '\0';
    }
    for (int axis = 0; axis < entry->ndim; axis++) {
        int64_t length = entry->shape[axis];
        int64_t most = axis >= entry->ndim - 2 ? CORNER_LAST_AXES : CORNER_OTHER_AXES;
        view->axes[axis] = (selection){0, 1, corner && length > most ? most : length, false};
        if (slice && !parse_selection(strsep(&slice, ","), length, &view->axes[axis]))
            return false;
    }
    return !slice;
}

/* The fewest digits that read back as the same float. */
static short_text format_float(double value, bool is_double, bool as_json) {
    short_text out;
    if (!isfinite(value)) {
        const char *word = isnan(value) ? "nan" : value > 0 ? "inf" : "-inf";
        snprintf(out.text, sizeof out.text, as_json ? "\"%s\"" : "%s", word);
        return out;
    }
    for (int digits = is_double ? 15 : 6; digits <= 17; digits++) {
        snprintf(out.text, sizeof out.text, "%.*g", digits, value);
        if ((is_double ? strtod(out.text, NULL) : strtof(out.text, NULL)) == value)
            break;
    }
    return out;
}

static short_text format_element(const slice_view *view, int64_t position) {
    qp_dtype dtype = view->dtype;
    size_t size = qp_dtype_size(dtype);
    uint64_t bits = 0;
    if (!view->tensor)
        memcpy(&bits, (char *)qp_memory_bytes(view->array) + position * size, size);
    else
        (qp_dtype_is_float(dtype) ? qp_dequantize : qp_unpack)(view->tensor, position, 1, dtype,
                                                               &bits, NULL);
    if (qp_dtype_is_float(dtype))
        return format_float(qp_float_value(dtype, &bits), dtype == QP_FLOAT64, view->as_json);
    short_text out;
    int unused = 64 - 8 * (int)size;
    if (dtype == QP_BOOL)
        snprintf(out.text, sizeof out.text, "%s", bits ? "true" : "false");
    else if (qp_dtype_is_signed_integer(dtype))
        snprintf(out.text, sizeof out.text, "%" PRId64, (int64_t)(bits << unused) >> unused);
    else
        snprintf(out.text, sizeof out.text, "%" PRIu64, bits);
    return out;
}

/* Nested lists, which are JSON as they stand, and so need not be held in memory. */
static void print_values(const slice_view *view, int axis, int64_t position, int depth, int rank) {
    if (axis == view->entry->ndim) {
        int width = view->as_json || !rank ? 0 : qp_dtype_is_float(view->dtype) ? 13 : 3;
        printf("%*s", width, format_element(view, position).text);
        return;
    }
    const selection *selected = &view->axes[axis];
    position = position * view->entry->shape[axis] + selected->start;
    if (selected->is_index) {
        print_values(view, axis + 1, position, depth, rank);
        return;
    }
    putchar('[');
    for (int64_t i = 0; i < selected->count; i++) {
        if (i && depth + 1 < rank)
            printf(",\n%*s", depth + 1, "");
        else if (i)
            fputs(", ", stdout);
        print_values(view, axis + 1, position + i * selected->step, depth + 1, rank);
    }
    putchar(']');
}

static void print_view(const slice_view *view) {
    const qp_entry *entry = view->entry;
    int rank = 0;
    for (int axis = 0; axis < entry->ndim; axis++)
        rank += !view->axes[axis].is_index;
    json_auto_t *name = json_string(entry->name), *shape = json_shape(entry->ndim, entry->shape);
    if (view->as_json) {
        fputs("{\"name\": ", stdout);
        json_dumpf(name, stdout, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    } else {
        print_escaped(stdout, entry->name);
    }
    fputs(view->as_json ? ", \"shape\": " : " ", stdout);
    json_dumpf(shape, stdout, 0);
    printf(view->as_json ? ", \"type\": \"%s\", \"values\":\n" : " %s\n", format_type(entry).text);
    print_values(view, 0, 0, 0, rank);
    puts(view->as_json ? "}" : "");
}

/* The entries of the first axis that the slice needs, from one that starts a group. The slice
 * then counts from there. */
static qp_interval narrow_to_entries(selection *first_axis, int64_t group_size) {
    if (!first_axis->count)
        return (qp_interval){0, 0};
    int64_t first = first_axis->start, last = first + (first_axis->count - 1) * first_axis->step;
    qp_interval entries = {first < last ? first : last, (first < last ? last : first) + 1};
    entries.start -= group_size ? entries.start % group_size : 0;
    first_axis->start -= entries.start;
    return entries;
}

static int show(const qp_file *file, const invocation *arguments, slice_view *view) {
    qp_error error;
    if (qp_file_find(file, QP_TENSORS, arguments->operands[1], &view->entry, &error) != QP_OK)
        return report_failure(&error);
    const qp_entry *entry = view->entry;
    if (!select_axes(view, arguments->operand_count > 2 ? arguments->operands[2] : NULL))
        return report_misuse("the slice is not valid for '%s', which has %d axes; write it as in "
                             "Python, such as 0,:8 or [-2:,::4]",
                             entry->name, entry->ndim);
    qp_details details = {.size = sizeof details};
    if (qp_file_details(file, entry, &details, &error) != QP_OK)
        return report_failure(&error);
    qp_interval entries = narrow_to_entries(&view->axes[0], details.group_size);
    qp_load_options options = QP_OPTIONS(qp_load_options, .max_bits = arguments->max_bits,
                                         .part_axes = entry->ndim > 0, .part = &entries);
    if (entry->bits) {
        if (qp_file_read_tensor(file, entry, &options, &view->tensor, &error) != QP_OK)
            return report_failure(&error);
        view->dtype = arguments->given & OPTION_CODES ? qp_tensor_code_dtype(view->tensor)
                                                      : qp_tensor_value_dtype(view->tensor);
        if (qp_dtype_is_float(view->dtype) && view->dtype != QP_FLOAT64)
            view->dtype = QP_FLOAT32;
    } else {
        if (arguments->given & OPTION_CODES)
            return report_misuse("'%s' is kept as it is, and has no codes", entry->name);
        view->dtype = entry->dtype;
        if (qp_file_read_array(file, entry, &options, &view->array, &error) != QP_OK)
            return report_failure(&error);
    }
    print_view(view);
    return EXIT_SUCCESS;
}

static int run(const invocation *arguments) {
    qp_error error;
    qp_file *file;
    if (qp_file_open(arguments->operands[0], &file, &error) != QP_OK)
        return report_failure(&error);
    slice_view view = {.as_json = arguments->given & OPTION_JSON};
    int status = show(file, arguments, &view);
    qp_tensor_free(view.tensor);
    qp_memory_free(view.array);
    qp_file_free(file);
    return status;
}

const subcommand show_command = {
    .name = "show",
    .operands = "FILE.h5 TENSOR [SLICE]",
    .summary = "Print the decoded values of a slice.",
    .details = "SLICE is written as in Python, such as 0,:8 or [-2:,::4]. The default is a corner.",
    .least_operands = 2,
    .most_operands = 3,
    .options = OPTION_CODES | OPTION_MAX_BITS | OPTION_JSON,
    .run = run,
};
