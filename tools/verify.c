#include "command.h"

static const char *const section_names[QP_SECTION_END] = {"tensors", "metadata", "files", "shards"};

/* Reports every damaged entry. Returns false if memory ran out. */
static bool check_section(const qp_file *file, qp_section section, json_t *problems) {
    for (size_t i = 0; i < qp_file_count(file, section); i++) {
        const qp_entry *entry = qp_file_entry(file, section, i);
        qp_error error;
        if (qp_file_verify(file, entry, &error) == QP_OK)
            continue;
        report_failure(&error);
        if (json_array_append_new(problems, json_pack("{s:s, s:s, s:o}", "section",
                                                      section_names[section], "name", entry->name,
                                                      "message", json_text(error.message))) != 0)
            return false;
    }
    return true;
}

static int run(const invocation *arguments) {
    const char *path = arguments->operands[0];
    json_auto_t *problems = json_array();
    qp_error error;
    qp_file *file = NULL;
    bool complete = true;
    if (qp_file_salvage(path, &file, &error) != QP_OK) {
        report_failure(&error);
        complete =
            json_array_append_new(problems, json_pack("{s:n, s:n, s:o}", "section", "name",
                                                      "message", json_text(error.message))) == 0;
    }
    size_t checked = 0;
    for (qp_section section = 0; file && complete && section < QP_SECTION_END; section++) {
        complete = check_section(file, section, problems);
        checked += qp_file_count(file, section);
    }
    qp_file_free(file);
    if (!complete)
        return report_no_memory();
    size_t damaged = json_array_size(problems);
    int status = damaged ? EXIT_FAILURE : EXIT_SUCCESS;
    if (arguments->given & OPTION_JSON)
        return status |
               print_json(json_pack("{s:o, s:b, s:I, s:O}", "path", json_text(path), "ok", !damaged,
                                    "checked", (json_int_t)checked, "problems", problems));
    if (checked || !damaged) {
        print_escaped(stdout, path);
        printf(damaged ? ": %zu of %zu entries are damaged\n"
                       : ": ok, %zu of %zu entries checked\n",
               damaged ? damaged : checked, checked);
    }
    return status;
}

const subcommand verify_command = {
    .name = "verify",
    .operands = "FILE.h5",
    .summary = "Check everything against its checksums.",
    .details = "Names each damaged tensor, metadata string, companion file or shard.",
    .least_operands = 1,
    .most_operands = 1,
    .options = OPTION_JSON,
    .run = run,
};
