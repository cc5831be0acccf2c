/* What the subcommands share. */
#ifndef QP_TOOLS_COMMAND_H
#define QP_TOOLS_COMMAND_H

#include <qplanes/qplanes.h>

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_MISUSE = 2 };

typedef enum {
    OPTION_BITS = 1 << 0,
    OPTION_GROUP_SIZE = 1 << 1,
    OPTION_SYMMETRIC = 1 << 2,
    OPTION_RULE = 1 << 3,
    OPTION_COMPRESS = 1 << 4,
    OPTION_DTYPE = 1 << 5,
    OPTION_CODES = 1 << 6,
    OPTION_FORCE = 1 << 7,
    OPTION_JSON = 1 << 8,
    OPTION_MAX_BITS = 1 << 9,
    OPTION_MAX_SHARD_SIZE = 1 << 10,
    OPTION_BPW = 1 << 11,
    OPTION_HELP = 1 << 12
} option_flag;

typedef struct {
    char **operands;
    int operand_count;
    unsigned given; /* option_flag */
    qp_quantize_options quantize;
    qp_rule *rules;
    size_t rule_count;
    qp_compression compression;
    qp_dtype dtype;
    int max_bits;
    int64_t max_shard_size;
} invocation;

typedef struct {
    const char *name, *operands, *summary, *details;
    int least_operands, most_operands;
    unsigned options;
    int (*run)(const invocation *arguments);
} subcommand;

extern const subcommand quantize_command, pack_command, import_command, trim_command,
    export_command, info_command, show_command, diff_command, verify_command;

/* options.c. Returns 0, or EXIT_MISUSE after a message. The caller frees `rules`. */
int parse_arguments(const subcommand *command, int count, char **words, invocation *out);
void print_help(const subcommand *command);
extern const char *const compression_names[];

/* terminal.c */

/* Writes control characters and stray bytes as escapes, and returns the width in columns.
 * With no stream, it only measures. */
int print_escaped(FILE *stream, const char *text);
/* Print a message, and return the exit status. */
int report_failure(const qp_error *error);
__attribute__((format(printf, 1, 2))) int report_misuse(const char *format, ...);
int report_no_memory(void);
qp_status no_memory(qp_error *error);
/* Prints a document and releases it. NULL means that memory ran out. */
int print_json(json_t *document);
/* Text for JSON; bytes that are not UTF-8 become escapes. */
json_t *json_text(const char *text);
/* Shows progress on a terminal, and from now on turns Ctrl-C into a clean cancellation. */
qp_progress start_progress(void);
bool is_uninterrupted(void *context);
void end_progress(void);
/* Ends the process by the signal that cancelled it, if one did. */
void raise_pending_signal(void);

typedef struct {
    char text[48];
} short_text;

short_text format_bytes(int64_t nbytes);
/* "uint4", or an array's own type. */
short_text format_type(const qp_entry *entry);
json_t *json_shape(int ndim, const int64_t *shape);
/* Null if it is not finite, or there are no elements. */
json_t *json_number(double value);
json_t *json_bits_per_weight(int64_t nbytes, int64_t elements);
/* A member of an object as a column, or a dash. */
void print_number(const json_t *object, const char *key, int width, int decimals);

/* summary.c: a file as one JSON document, which is also what the text is printed from. */
qp_status summarise_file(const char *path, bool with_metadata, json_t **out, qp_error *error);
void print_totals(const json_t *summary);
qp_status summarise_tensor(const char *path, const char *name, json_t **out, qp_error *error);

/* planes.c */
qp_status describe_planes(const qp_file *file, const qp_entry *entry, json_t *description,
                          qp_error *error);
void print_planes(const json_t *description);

/* write_model.c */
typedef qp_status model_writer(const void *input, const invocation *arguments, qp_progress progress,
                               qp_writer *writer, qp_error *error);
/* Both write the second operand, print a summary and return the exit status. The second opens the
 * first operand as a qp_source, which is then the input. */
int write_model(const void *input, bool reads_output, const invocation *arguments,
                model_writer *write);
int convert_model(const invocation *arguments, model_writer *write);

#endif
