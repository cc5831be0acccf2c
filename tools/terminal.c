/* Messages, progress and signals. */
#include "command.h"

#include <errno.h>
#include <locale.h>
#include <math.h>
#include <signal.h>
#include <stdarg.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>
#include <wctype.h>

static const char clear_line[] = "\r\033[K";

int print_escaped(FILE *stream, const char *text) {
    /* Names are UTF-8 whatever the user's locale. */
    static bool prepared;
    if (!prepared)
        prepared = setlocale(LC_CTYPE, "C.UTF-8");
    int columns = 0;
    for (size_t left = strlen(text), length; left; text += length, left -= length) {
        wchar_t character;
        length = mbrtowc(&character, text, left, &(mbstate_t){0});
        bool printable = length <= left && iswprint(character);
        length = printable ? length : 1;
        columns += printable ? wcwidth(character) : 4;
        if (stream && printable)
            fwrite(text, 1, length, stream);
        else if (stream)
            fprintf(stream, "\\x%02x", (unsigned char)*text);
    }
    return columns;
}

static void print_message(const char *message) {
    fputs("qplanes: ", stderr);
    print_escaped(stderr, message);
}

int report_failure(const qp_error *error) {
    print_message(error->message);
    bool exists = error->status == QP_ERROR_SYSTEM && error->system_error == EEXIST;
    fputs(exists ? "; --force replaces it\n" : "\n", stderr);
    return EXIT_FAILURE;
}

int report_misuse(const char *format, ...) {
    char message[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    print_message(message);
    fputc('\n', stderr);
    return EXIT_MISUSE;
}

qp_status no_memory(qp_error *error) {
    *error = (qp_error){QP_ERROR_MEMORY, 0, "out of memory"};
    return error->status;
}

int report_no_memory(void) {
    qp_error error;
    no_memory(&error);
    return report_failure(&error);
}

int print_json(json_t *document) {
    if (!document)
        return report_no_memory();
    json_dumpf(document, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    putchar('\n');
    json_decref(document);
    return EXIT_SUCCESS;
}

json_t *json_text(const char *text) {
    json_t *string = json_string(text);
    char *escaped = NULL;
    size_t length;
    FILE *stream = string ? NULL : open_memstream(&escaped, &length);
    if (stream) {
        print_escaped(stream, text);
        string = fclose(stream) == 0 ? json_string(escaped) : NULL;
        free(escaped);
    }
    return string;
}

json_t *json_shape(int ndim, const int64_t *shape) {
    json_t *list = json_array();
    for (int axis = 0; axis < ndim; axis++)
        json_array_append_new(list, json_integer(shape[axis]));
    return list;
}

json_t *json_number(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *json_bits_per_weight(int64_t nbytes, int64_t elements) {
    return json_number(elements ? 8.0 * (double)nbytes / (double)elements : NAN);
}

void print_number(const json_t *object, const char *key, int width, int decimals) {
    const json_t *value = json_object_get(object, key);
    if (json_is_number(value))
        printf(" %*.*f", width, decimals, json_number_value(value));
    else
        printf(" %*s", width, "-");
}

short_text format_bytes(int64_t nbytes) {
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    double value = (double)nbytes;
    int unit = 0;
    for (; value >= 1000; unit++)
        value /= 1000;
    short_text out;
    snprintf(out.text, sizeof out.text, "%.*f %s", unit > 0, value, units[unit]);
    return out;
}

short_text format_type(const qp_entry *entry) {
    short_text out;
    if (entry->bits)
        snprintf(out.text, sizeof out.text, "%sint%d", entry->is_signed ? "" : "u", entry->bits);
    else
        snprintf(out.text, sizeof out.text, "%s", qp_dtype_name(entry->dtype));
    return out;
}

static volatile sig_atomic_t pending_signal;
static bool progress_shown;

static void note_signal(int number) {
    pending_signal = number;
}

bool is_uninterrupted(void *context) {
    (void)context;
    return !pending_signal;
}

static bool show_progress(void *context, const char *tensor, double done) {
    (void)context;
    static double shown_at;
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    double now = (double)clock.tv_sec + (double)clock.tv_nsec * 1e-9;
    if (now - shown_at >= 0.1 && isatty(STDERR_FILENO)) {
        char start[64];
        snprintf(start, sizeof start, "%s", tensor);
        fprintf(stderr, "%s%3.0f%%  ", clear_line, 100 * done);
        print_escaped(stderr, start);
        shown_at = now;
        progress_shown = true;
    }
    return !pending_signal;
}

qp_progress start_progress(void) {
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    /* The second signal is not caught, and ends the process at once. */
    struct sigaction catch = {.sa_handler = note_signal, .sa_flags = SA_RESETHAND | SA_RESTART},
                     old;
    for (size_t i = 0; i < sizeof signals / sizeof signals[0]; i++)
        if (sigaction(signals[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            sigaction(signals[i], &catch, NULL);
    return (qp_progress){show_progress, NULL};
}

void end_progress(void) {
    if (progress_shown)
        fputs(clear_line, stderr);
}

void raise_pending_signal(void) {
    if (pending_signal)
        raise(pending_signal);
}
