#include "command.h"

static qp_status quantize(const void *source, const invocation *arguments, qp_progress progress,
                          qp_writer *writer, qp_error *error) {
    qp_model_options options =
        QP_OPTIONS(qp_model_options, .quantize = &arguments->quantize, .rules = arguments->rules,
                   .rule_count = arguments->rule_count, .progress = progress);
    return qp_quantize_model(source, &options, writer, error);
}

static int run(const invocation *arguments) {
    if (arguments->given & OPTION_BPW &&
        arguments->given & (OPTION_BITS | OPTION_GROUP_SIZE | OPTION_SYMMETRIC))
        return report_misuse("--bpw does not go with --bits, --group-size or --symmetric");
    if (arguments->given & OPTION_BPW && arguments->compression == QP_COMPRESS_NONE)
        return report_misuse("--bpw needs compression by zstd or LZ4");
    return convert_model(arguments, quantize);
}

const subcommand quantize_command = {
    .name = "quantize",
    .operands = "IN OUT.h5",
    .summary = "Save a model's weights at a low bit width.",
    .details =
        "IN is a Hugging Face folder, or a safetensors, GGUF, .npy or .npz file. Norms, biases,\n"
        "integers and tiny tensors are kept as they are. The first matching rule decides.",
    .least_operands = 2,
    .most_operands = 2,
    .options = OPTION_BITS | OPTION_BPW | OPTION_GROUP_SIZE | OPTION_SYMMETRIC | OPTION_RULE |
               OPTION_COMPRESS | OPTION_MAX_SHARD_SIZE | OPTION_FORCE | OPTION_JSON,
    .run = run,
};
