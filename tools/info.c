#include "command.h"

enum { WIDEST_NAME_COLUMN = 64, LONGEST_VALUE_SHOWN = 70 };

static const char *text_of(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static void pad(int used, int width) {
    printf("%*s", used < width ? width - used + 2 : 2, "");
}

static void print_tensor(const json_t *tensor, int name_width) {
    pad(print_escaped(stdout, text_of(tensor, "name")), name_width);
    char *shape = json_dumps(json_object_get(tensor, "shape"), 0);
    printf("%-20s %-8s %-8s", shape ? shape : "?",
           json_is_true(json_object_get(tensor, "packed")) ? text_of(tensor, "type") : "kept",
           text_of(tensor, "source_dtype"));
    free(shape);
    print_number(tensor, "group_size", 5, 0);
    print_number(tensor, "bits_per_weight", 8, 3);
    print_number(tensor, "bits_per_weight_in_memory", 9, 3);
    print_number(tensor, "error", 8, 5);
    print_number(tensor, "worst_row_error", 9, 5);
    if (strcmp(text_of(tensor, "compression"), compression_names[QP_COMPRESS_NONE]) != 0)
        printf("  %s", text_of(tensor, "compression"));
    if (text_of(tensor, "tied_to")) {
        fputs("  tied to ", stdout);
        print_escaped(stdout, text_of(tensor, "tied_to"));
    }
    putchar('\n');
}

static void print_tensors(const json_t *tensors) {
    int name_width = 4;
    size_t i;
    const json_t *tensor;
    json_array_foreach(tensors, i, tensor) {
        int width = print_escaped(NULL, text_of(tensor, "name"));
        name_width = width > name_width && width <= WIDEST_NAME_COLUMN ? width : name_width;
    }
    printf("%-*s  %-20s %-8s %-8s %5s %8s %9s %8s %9s\n", name_width, "name", "shape", "codes",
           "source", "group", "on disk", "in memory", "error", "worst row");
    json_array_foreach(tensors, i, tensor) print_tensor(tensor, name_width);
}

/* Short strings in full, and anything else by its size. */
static void print_section(const json_t *summary, const char *section) {
    json_t *entries = json_object_get(summary, section), *value;
    if (json_object_size(entries))
        printf("\n%s:\n", section);
    const char *name;
    json_object_foreach(entries, name, value) {
        fputs("  ", stdout);
        pad(print_escaped(stdout, name), 30);
        json_int_t length = (json_int_t)json_string_length(value);
        if (json_is_string(value) && length <= LONGEST_VALUE_SHOWN)
            print_escaped(stdout, json_string_value(value));
        else if (strcmp(section, "shards") == 0)
            printf("(%lld tensors)", json_integer_value(value));
        else
            printf("(%s)", format_bytes(length + json_integer_value(value)).text);
        putchar('\n');
    }
}

static int run_on_tensor(const invocation *arguments) {
    qp_error error;
    json_t *tensor;
    if (summarise_tensor(arguments->operands[0], arguments->operands[1], &tensor, &error) != QP_OK)
        return report_failure(&error);
    if (arguments->given & OPTION_JSON)
        return print_json(tensor);
    json_auto_t *list = json_pack("[o]", tensor);
    if (!list)
        return report_no_memory();
    print_tensors(list);
    if (json_is_true(json_object_get(tensor, "packed")))
        print_planes(tensor);
    return EXIT_SUCCESS;
}

static int run(const invocation *arguments) {
    if (arguments->operand_count > 1)
        return run_on_tensor(arguments);
    qp_error error;
    json_t *summary;
    if (summarise_file(arguments->operands[0], true, &summary, &error) != QP_OK)
        return report_failure(&error);
    if (arguments->given & OPTION_JSON)
        return print_json(summary);
    print_tensors(json_object_get(summary, "tensors"));
    print_section(summary, "metadata");
    print_section(summary, "files");
    print_section(summary, "shards");
    putchar('\n');
    print_totals(summary);
    json_decref(summary);
    return EXIT_SUCCESS;
}

const subcommand info_command = {
    .name = "info",
    .operands = "FILE.h5 [TENSOR]",
    .summary = "List the tensors, with their size and error.",
    .details = "Sizes are bits per weight, parameters included. Errors are RMSE over RMS.\n"
               "For one tensor, it adds a histogram of the codes and the size of each plane.",
    .least_operands = 1,
    .most_operands = 2,
    .options = OPTION_JSON,
    .run = run,
};
