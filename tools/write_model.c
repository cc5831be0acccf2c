/* The steps that quantize, pack, import and trim share. */
#include "command.h"

enum { WORST_SHOWN = 5 };

static double error_of(const json_t *tensor, const char *key) {
    return json_is_string(json_object_get(tensor, "tied_to"))
               ? 0
               : json_real_value(json_object_get(tensor, key));
}

/* Takes each tensor that it prints out of the list. */
static void print_worst(json_t *tensors) {
    for (int shown = 0; shown < WORST_SHOWN; shown++) {
        size_t worst = 0;
        for (size_t i = 1; i < json_array_size(tensors); i++)
            if (error_of(json_array_get(tensors, i), "error") >
                error_of(json_array_get(tensors, worst), "error"))
                worst = i;
        const json_t *tensor = json_array_get(tensors, worst);
        if (error_of(tensor, "error") == 0)
            return;
        if (shown == 0)
            printf("\nlargest errors, as RMSE over RMS:\n   tensor  worst row\n");
        printf("  %7.5f    %7.5f  ", error_of(tensor, "error"),
               error_of(tensor, "worst_row_error"));
        print_escaped(stdout, json_string_value(json_object_get(tensor, "name")));
        putchar('\n');
        json_array_remove(tensors, worst);
    }
}

static qp_status write_file(const void *input, const invocation *arguments, model_writer *write,
                            qp_error *error) {
    qp_writer_options options =
        QP_OPTIONS(qp_writer_options, .compression = arguments->compression,
                   .keep_existing = !(arguments->given & OPTION_FORCE),
                   .max_shard_size = arguments->max_shard_size, .keep_going = is_uninterrupted);
    qp_progress progress = start_progress();
    qp_writer *writer = NULL;
    qp_status status = qp_writer_open(arguments->operands[1], &options, &writer, error);
    if (status == QP_OK)
        status = write(input, arguments, progress, writer, error);
    if (status == QP_OK)
        status = qp_writer_commit(writer, error);
    qp_writer_free(writer);
    end_progress();
    return status;
}

int write_model(const void *input, bool reads_output, const invocation *arguments,
                model_writer *write) {
    const char *output = arguments->operands[1];
    if (reads_output)
        return report_misuse("%s: the output is part of the input", output);
    qp_error error;
    qp_status status = write_file(input, arguments, write, &error);
    json_t *summary;
    bool as_json = arguments->given & OPTION_JSON;
    if (status != QP_OK || summarise_file(output, as_json, &summary, &error) != QP_OK)
        return report_failure(&error);
    if (as_json)
        return print_json(summary);
    print_totals(summary);
    print_worst(json_object_get(summary, "tensors"));
    json_decref(summary);
    return EXIT_SUCCESS;
}

int convert_model(const invocation *arguments, model_writer *write) {
    qp_error error;
    qp_source *source;
    if (qp_source_open(arguments->operands[0], &source, &error) != QP_OK)
        return report_failure(&error);
    int status =
        write_model(source, qp_source_reads(source, arguments->operands[1]), arguments, write);
    qp_source_free(source);
    return status;
}
