#include "command.h"

#include <math.h>

/* `badness` orders them: a tensor that cannot be compared comes first. */
typedef struct {
    double badness;
    size_t position;
    json_t *row;
} ranked_row;

typedef struct {
    ranked_row *rows;
    size_t count, capacity;
} report;

static json_t *describe_side(const qp_compared *side) {
    if (!side->is_present)
        return json_null();
    return json_pack("{s:o, s:o}", "shape", json_shape(side->ndim, side->shape), "bits_per_weight",
                     json_bits_per_weight(side->stored_bytes, side->size));
}

/* JSON has no infinity. */
static json_t *describe_error(const qp_difference *found, double value) {
    return !found->is_measured ? json_null()
           : isfinite(value)   ? json_real(value)
                               : json_string("inf");
}

static qp_status add_row(void *context, const qp_difference *found, qp_error *error) {
    report *all = context;
    if (all->count == all->capacity) {
        ranked_row *rows = realloc(all->rows, (2 * all->count + 1) * sizeof *rows);
        if (!rows)
            return no_memory(error);
        *all = (report){rows, all->count, 2 * all->count + 1};
    }
    json_t *row = json_pack("{s:o, s:o, s:o, s:o, s:o, s:o}", "name", json_text(found->name), "a",
                            describe_side(&found->sides[0]), "b", describe_side(&found->sides[1]),
                            "relative_error", describe_error(found, found->relative_error), "rmse",
                            describe_error(found, found->rmse), "largest_error",
                            describe_error(found, found->largest_error));
    if (!row)
        return no_memory(error);
    double badness = found->is_measured ? fmin(found->relative_error, 0x1p1023) : INFINITY;
    all->rows[all->count] = (ranked_row){badness, all->count, row};
    all->count++;
    return QP_OK;
}

static int worst_first(const void *left, const void *right) {
    const ranked_row *a = left, *b = right;
    if (a->badness != b->badness)
        return a->badness > b->badness ? -1 : 1;
    return a->position < b->position ? -1 : 1;
}

static void print_row(const json_t *row) {
    static const char *const errors[] = {"relative_error", "rmse", "largest_error"};
    for (size_t i = 0; i < sizeof errors / sizeof errors[0]; i++) {
        const json_t *value = json_object_get(row, errors[i]);
        if (json_is_real(value))
            printf(" %10.4g", json_real_value(value));
        else
            printf(" %10s", json_is_null(value) ? "-" : json_string_value(value));
    }
    const json_t *a = json_object_get(row, "a"), *b = json_object_get(row, "b");
    print_number(a, "bits_per_weight", 7, 3);
    print_number(b, "bits_per_weight", 7, 3);
    fputs("  ", stdout);
    print_escaped(stdout, json_string_value(json_object_get(row, "name")));
    if (json_is_null(a) || json_is_null(b)) {
        printf("  (only in %s)", json_is_null(b) ? "A" : "B");
    } else if (json_is_null(json_object_get(row, "rmse"))) {
        fputs("  (shapes ", stdout);
        json_dumpf(json_object_get(a, "shape"), stdout, 0);
        fputs(" and ", stdout);
        json_dumpf(json_object_get(b, "shape"), stdout, 0);
        putchar(')');
    }
    putchar('\n');
}

static int print_report(report all, bool as_json) {
    if (all.count)
        qsort(all.rows, all.count, sizeof *all.rows, worst_first);
    json_auto_t *rows = json_array();
    size_t differing = 0;
    for (size_t i = 0; i < all.count; i++) {
        if (json_array_append(rows, all.rows[i].row) != 0)
            return report_no_memory();
        const json_t *largest = json_object_get(all.rows[i].row, "largest_error");
        differing += !json_is_real(largest) || json_real_value(largest) > 0;
    }
    if (as_json)
        return print_json(
            json_pack("{s:I, s:O}", "differing", (json_int_t)differing, "tensors", rows));
    printf(" %10s %10s %10s %7s %7s  name\n", "relative", "RMSE", "largest", "bits A", "bits B");
    for (size_t i = 0; i < all.count; i++)
        print_row(all.rows[i].row);
    printf("\n%zu of %zu tensors differ\n", differing, all.count);
    return EXIT_SUCCESS;
}

static int run(const invocation *arguments) {
    qp_error error;
    report all = {0};
    qp_progress progress = start_progress();
    qp_status compared = qp_compare_models(arguments->operands[0], arguments->operands[1],
                                           &progress, add_row, &all, &error);
    end_progress();
    int status = compared == QP_OK ? print_report(all, arguments->given & OPTION_JSON)
                                   : report_failure(&error);
    for (size_t i = 0; i < all.count; i++)
        json_decref(all.rows[i].row);
    free(all.rows);
    return status;
}

const subcommand diff_command = {
    .name = "diff",
    .operands = "A B",
    .summary = "Compare two models tensor by tensor, worst first.",
    .details = "Each is a qplanes file, or anything that quantize or import reads.\n"
               "The relative error is the RMSE over A's RMS.",
    .least_operands = 2,
    .most_operands = 2,
    .options = OPTION_JSON,
    .run = run,
};
