#ifndef QP_CORE_ERROR_H
#define QP_CORE_ERROR_H

#include "core/common.h"

#define QP_TRY(call)                                                                               \
    do {                                                                                           \
        qp_status tried = (call);                                                                  \
        if (tried != QP_OK)                                                                        \
            return tried;                                                                          \
    } while (0)

/* Formats for users' text, cut short so that the cause always fits the message. */
#define QP_NAME "'%.400s'"
#define QP_PATH "%.600s"

#define QP_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

QP_PRINTF(3) void qp_error_set(qp_error *error, qp_status status, const char *format, ...);
QP_PRINTF(3) void qp_error_set_system(qp_error *error, int number, const char *format, ...);
QP_PRINTF(2) void qp_error_prefix(qp_error *error, const char *format, ...);

/* Macros, so that compilers see which status a failing path returns. */
#define QP_FAIL(error, status, ...) (qp_error_set(error, status, __VA_ARGS__), status)
/* Appends the system's words for the errno `number`. */
#define QP_FAIL_SYSTEM(error, number, ...)                                                         \
    (qp_error_set_system(error, number, __VA_ARGS__), QP_ERROR_SYSTEM)
#define QP_FAIL_MEMORY(error) QP_FAIL(error, QP_ERROR_MEMORY, "out of memory")

/* Like QP_TRY, and puts the place of a failure before its message. */
#define QP_TRY_IN(call, error, ...)                                                                \
    do {                                                                                           \
        qp_status tried = (call);                                                                  \
        if (tried != QP_OK) {                                                                      \
            qp_error_prefix(error, __VA_ARGS__);                                                   \
            return tried;                                                                          \
        }                                                                                          \
    } while (0)

/* Copies a size-tagged option struct, or NULL, and fills the rest with zeros. */
qp_status qp_read_options(void *out, size_t out_size, const void *given, qp_error *error);

#endif
