#include "command.h"

static qp_status import(const void *source, const invocation *arguments, qp_progress progress,
                        qp_writer *writer, qp_error *error) {
    (void)arguments;
    return qp_import_model(source, &progress, writer, error);
}

static int run(const invocation *arguments) {
    return convert_model(arguments, import);
}

const subcommand import_command = {
    .name = "import",
    .operands = "IN.gguf OUT.h5",
    .summary = "Save weights that are already quantized, with their codes unchanged.",
    .details = "Decoded values are the source's, bit for bit, and export gives the file back.",
    .least_operands = 2,
    .most_operands = 2,
    .options = OPTION_COMPRESS | OPTION_MAX_SHARD_SIZE | OPTION_FORCE | OPTION_JSON,
    .run = run,
};
