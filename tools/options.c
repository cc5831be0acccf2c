/* The command line. */
#include "command.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>

static bool parse_number(const char *text, int64_t most, int64_t *out) {
    char *end;
    errno = 0;
    *out = strtoll(text, &end, 10);
    return !errno && !*end && *out >= 1 && *out <= most;
}

static bool parse_bits(char *text, invocation *out) {
    int64_t bits;
    bool valid = parse_number(text, QP_MAX_QUANTIZE_BITS, &bits);
    out->quantize.bits = valid ? (int)bits : 0;
    return valid;
}

static bool parse_real(const char *text, double least, double most, double *out) {
    char *end;
    *out = strtod(text, &end);
    return !*end && *out >= least && *out <= most;
}

static bool parse_bpw(char *text, invocation *out) {
    return parse_real(text, QP_MIN_BPW, QP_MAX_BPW, &out->quantize.bpw);
}

static bool parse_group_size(char *text, invocation *out) {
    int64_t *size = &out->quantize.group_size;
    *size = strcmp(text, "row") == 0      ? QP_GROUP_ROW
            : strcmp(text, "tensor") == 0 ? QP_GROUP_TENSOR
                                          : 0;
    return *size || parse_number(text, INT64_MAX, size);
}

static bool parse_rule(char *text, invocation *out) {
    char *equals = strrchr(text, '=');
    qp_rule rule = {text, QP_KEEP};
    if (!equals || (strcmp(equals + 1, "keep") != 0 &&
                    !parse_real(equals + 1, 1, QP_MAX_QUANTIZE_BITS, &rule.bits)))
        return false;
    *equals = '\0';
    out->rules[out->rule_count++] = rule;
    return true;
}

const char *const compression_names[] = {[QP_COMPRESS_AUTO] = "auto",
                                         [QP_COMPRESS_LZ4] = "lz4",
                                         [QP_COMPRESS_ZSTD] = "zstd",
                                         [QP_COMPRESS_NONE] = "none"};

static bool parse_compress(char *text, invocation *out) {
    for (out->compression = 0; out->compression <= QP_COMPRESS_NONE; out->compression++)
        if (strcmp(text, compression_names[out->compression]) == 0)
            return true;
    return false;
}

static bool parse_dtype(char *text, invocation *out) {
    out->dtype = qp_dtype_from_name(text);
    return qp_dtype_is_float(out->dtype) && qp_dtype_size(out->dtype) > 1;
}

static bool parse_max_bits(char *text, invocation *out) {
    int64_t bits;
    bool valid = parse_number(text, QP_MAX_BITS, &bits);
    out->max_bits = (int)(valid ? bits : 0);
    return valid;
}

static bool parse_shard_size(char *text, invocation *out) {
    return qp_parse_size(text, &out->max_shard_size, NULL) == QP_OK;
}

static const struct {
    option_flag flag;
    const char *name, *value, *help;
    bool (*parse)(char *text, invocation *out);
} options[] = {
    {OPTION_BITS, "bits", "N", "planes per weight, 1 to 16 (default 4)", parse_bits},
    {OPTION_BPW, "bpw", "X", "or else bits per weight on disk, 2 to 8, with less error", parse_bpw},
    {OPTION_GROUP_SIZE, "group-size", "G",
     "weights per scale: a number, row or tensor (default 32)", parse_group_size},
    {OPTION_SYMMETRIC, "symmetric", NULL, "signed codes with no bias per group", NULL},
    {OPTION_RULE, "rule", "GLOB=N", "N as --bits or --bpw, or keep, for the tensors that match",
     parse_rule},
    {OPTION_COMPRESS, "compress", "HOW", "auto (the default), lz4, zstd or none", parse_compress},
    {OPTION_DTYPE, "dtype", "T", "float16, bfloat16, float32 or float64 for quantized tensors",
     parse_dtype},
    {OPTION_MAX_BITS, "max-bits", "K", "use only the top planes of each tensor, K bits per weight",
     parse_max_bits},
    {OPTION_MAX_SHARD_SIZE, "max-shard-size", "SIZE",
     "write shards of up to this size, such as 5GB or 512MiB", parse_shard_size},
    {OPTION_CODES, "codes", NULL, "show the integer codes instead of the values", NULL},
    {OPTION_FORCE, "force", NULL, "replace an existing output", NULL},
    {OPTION_JSON, "json", NULL, "print JSON", NULL},
    {OPTION_HELP, "help", NULL, "show this help", NULL},
};

enum { OPTION_COUNT = sizeof options / sizeof options[0], OPERAND = 1, FIRST_CODE = 256 };

static bool accepts(const subcommand *command, int position) {
    return options[position].flag & (command->options | OPTION_HELP);
}

void print_help(const subcommand *command) {
    printf("usage: qplanes %s %s [OPTION]...\n\n%s\n%s\n\n", command->name, command->operands,
           command->summary, command->details);
    for (int i = 0; i < OPTION_COUNT; i++)
        if (accepts(command, i)) {
            int used =
                printf("  --%s %s", options[i].name, options[i].value ? options[i].value : "");
            printf("%*s%s\n", 25 - used, "", options[i].help);
        }
}

/* A slice such as -1 is an operand, not an option. */
static int next_word(int count, char **words, const struct option *accepted) {
    if (optind < count && words[optind][0] == '-' && isdigit((unsigned char)words[optind][1])) {
        optarg = words[optind++];
        return OPERAND;
    }
    return getopt_long(count, words, "-:h", accepted, NULL);
}

int parse_arguments(const subcommand *command, int count, char **words, invocation *out) {
    *out = (invocation){.quantize.size = sizeof out->quantize,
                        .rules = calloc(count, sizeof(qp_rule))};
    if (!out->rules)
        return report_no_memory();
    struct option accepted[OPTION_COUNT + 1] = {{0}};
    for (int i = 0, used = 0; i < OPTION_COUNT; i++)
        if (accepts(command, i))
            accepted[used++] =
                (struct option){options[i].name, options[i].parse != NULL, NULL, FIRST_CODE + i};
    /* Operands gather in place, over words that getopt has passed. */
    out->operands = words + 1;
    for (int code; (code = next_word(count, words, accepted)) != -1;) {
        if (code == OPERAND) {
            out->operands[out->operand_count++] = optarg;
            continue;
        }
        if (code == ':' || code == '?')
            return report_misuse("%s '%s'; see `qplanes %s --help`",
                                 code == ':' ? "a value must follow" : "there is no option",
                                 optopt > 0 && optopt < FIRST_CODE ? (char[]){'-', (char)optopt, 0}
                                                                   : words[optind - 1],
                                 command->name);
        int position = code == 'h' ? OPTION_COUNT - 1 : code - FIRST_CODE;
        out->given |= options[position].flag;
        if (options[position].parse && !options[position].parse(optarg, out))
            return report_misuse("--%s does not take '%s': %s", options[position].name, optarg,
                                 options[position].help);
    }
    out->quantize.symmetric = out->given & OPTION_SYMMETRIC;
    while (optind < count)
        out->operands[out->operand_count++] = words[optind++];
    if (!(out->given & OPTION_HELP) && (out->operand_count < command->least_operands ||
                                        out->operand_count > command->most_operands))
        return report_misuse("usage: qplanes %s %s [OPTION]...", command->name, command->operands);
    return 0;
}
