#include "command.h"

static int run(const invocation *arguments) {
    qp_error error;
    qp_file *file;
    if (qp_file_open(arguments->operands[0], &file, &error) != QP_OK)
        return report_failure(&error);
    qp_export_options options =
        QP_OPTIONS(qp_export_options, .dtype = arguments->dtype,
                   .keep_existing = !(arguments->given & OPTION_FORCE),
                   .progress = start_progress(), .max_bits = arguments->max_bits);
    qp_status status = qp_export(file, arguments->operands[1], &options, &error);
    end_progress();
    qp_file_free(file);
    return status == QP_OK ? EXIT_SUCCESS : report_failure(&error);
}

const subcommand export_command = {
    .name = "export",
    .operands = "IN.h5 OUT",
    .summary = "Write the decoded values as safetensors, or an imported GGUF file again.",
    .details = "OUT is one file if it ends in .safetensors or .gguf, and otherwise a folder\n"
               "that transformers loads, with the config and tokenizer files.",
    .least_operands = 2,
    .most_operands = 2,
    .options = OPTION_DTYPE | OPTION_MAX_BITS | OPTION_FORCE,
    .run = run,
};
