#include "command.h"

static qp_status pack(const void *source, const invocation *arguments, qp_progress progress,
                      qp_writer *writer, qp_error *error) {
    (void)arguments;
    return qp_pack_model(source, &progress, writer, error);
}

static int run(const invocation *arguments) {
    return convert_model(arguments, pack);
}

const subcommand pack_command = {
    .name = "pack",
    .operands = "IN OUT.h5",
    .summary = "Save masks and integers without loss, in the fewest planes.",
    .details = "IN is as for quantize. Floats are kept as they are.",
    .least_operands = 2,
    .most_operands = 2,
    .options = OPTION_COMPRESS | OPTION_MAX_SHARD_SIZE | OPTION_FORCE | OPTION_JSON,
    .run = run,
};
