#include "command.h"

#include <errno.h>
#include <signal.h>

static const subcommand *const subcommands[] = {
    &quantize_command, &pack_command, &import_command, &trim_command,   &export_command,
    &info_command,     &show_command, &diff_command,   &verify_command, NULL};

static void print_overview(FILE *stream) {
    fputs("usage: qplanes COMMAND ...\n\nLow-bit tensors as bit planes, in HDF5 files.\n\n",
          stream);
    for (const subcommand *const *command = subcommands; *command; command++)
        fprintf(stream, "  %-9s %s\n", (*command)->name, (*command)->summary);
    fputs("\n`qplanes COMMAND --help` lists a command's options.\n", stream);
}

static int run(const subcommand *command, int count, char **words) {
    invocation arguments;
    int status = parse_arguments(command, count, words, &arguments);
    if (status == 0 && arguments.given & OPTION_HELP)
        print_help(command);
    else if (status == 0)
        status = command->run(&arguments);
    free(arguments.rules);
    return status;
}

static int dispatch(int count, char **words) {
    if (count < 2) {
        print_overview(stderr);
        return EXIT_MISUSE;
    }
    for (const subcommand *const *command = subcommands; *command; command++)
        if (strcmp(words[1], (*command)->name) == 0)
            return run(*command, count - 1, words + 1);
    if (strcmp(words[1], "--version") == 0)
        printf("qplanes %s (%s, %d threads)\n", qp_version(), qp_instruction_set(),
               qp_thread_count());
    else if (strcmp(words[1], "--help") == 0 || strcmp(words[1], "-h") == 0)
        print_overview(stdout);
    else
        return report_misuse("there is no command '%s'; see `qplanes --help`", words[1]);
    return EXIT_SUCCESS;
}

int main(int count, char **words) {
    /* A file size limit then fails a write, and the temporary file is removed. */
    signal(SIGXFSZ, SIG_IGN);
    int status = dispatch(count, words);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fprintf(stderr, "qplanes: cannot write the output: %s\n", strerror(errno));
        status = EXIT_FAILURE;
    }
    raise_pending_signal();
    return status;
}
