#include "core/error.h"

#include <stdarg.h>
#include <stdio.h>

static void set(qp_error *error, qp_status status, const char *format, va_list arguments) {
    error->status = status;
    error->system_error = 0;
    vsnprintf(error->message, sizeof error->message, format, arguments);
}

static void append_cause(char *message, size_t capacity, const char *cause) {
    size_t used = strlen(message);
    snprintf(message + used, capacity - used, ": %.*s", (int)(capacity - used), cause);
}

void qp_error_set(qp_error *error, qp_status status, const char *format, ...) {
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, format);
    set(error, status, format, arguments);
    va_end(arguments);
}

void qp_error_set_system(qp_error *error, int number, const char *format, ...) {
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, format);
    set(error, QP_ERROR_SYSTEM, format, arguments);
    va_end(arguments);
    error->system_error = number;
    append_cause(error->message, sizeof error->message, strerror(number));
}

void qp_error_prefix(qp_error *error, const char *format, ...) {
    if (!error)
        return;
    char joined[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(joined, sizeof joined, format, arguments);
    va_end(arguments);
    append_cause(joined, sizeof joined, error->message);
    memcpy(error->message, joined, sizeof joined);
}

qp_status qp_read_options(void *out, size_t out_size, const void *given, qp_error *error) {
    memset(out, 0, out_size);
    if (!given)
        return QP_OK;
    size_t given_size = *(const size_t *)given;
    if (given_size < sizeof given_size || given_size > out_size)
        return QP_FAIL(error, QP_ERROR_ARGUMENT,
                       "the options give their size as %zu, and this library's is %zu; "
                       "initialise them with QP_OPTIONS",
                       given_size, out_size);
    memcpy(out, given, given_size);
    return QP_OK;
}
