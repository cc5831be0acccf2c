#include "command.h"

static qp_status trim(const void *file, const invocation *arguments, qp_progress progress,
                      qp_writer *writer, qp_error *error) {
    return qp_trim_model(file, arguments->max_bits, &progress, writer, error);
}

static int run(const invocation *arguments) {
    if (!arguments->max_bits)
        return report_misuse("trim needs --max-bits; see `qplanes trim --help`");
    qp_error error;
    qp_file *file;
    if (qp_file_open(arguments->operands[0], &file, &error) != QP_OK)
        return report_failure(&error);
    int status = write_model(file, qp_file_reads(file, arguments->operands[1]), arguments, trim);
    qp_file_free(file);
    return status;
}

const subcommand trim_command = {
    .name = "trim",
    .operands = "IN.h5 OUT.h5 --max-bits K",
    .summary = "Write a smaller file from the top planes of a wider one.",
    .details = "Integers, and tensors that are kept or stored exactly, are copied whole.",
    .least_operands = 2,
    .most_operands = 2,
    .options = OPTION_MAX_BITS | OPTION_MAX_SHARD_SIZE | OPTION_FORCE | OPTION_JSON,
    .run = run,
};
