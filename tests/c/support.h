#ifndef QP_TESTS_SUPPORT_H
#define QP_TESTS_SUPPORT_H

#include "samples.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define TEST(name) static void name(__attribute__((unused)) void **state)

static qp_error error;

#define assert_ok(call)                                                                            \
    do {                                                                                           \
        if ((call) != QP_OK) {                                                                     \
            fail_msg("%s", error.message);                                                         \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

#define assert_fails(call, wanted_status, words)                                                   \
    do {                                                                                           \
        assert_int_equal(call, wanted_status);                                                     \
        assert_int_equal(error.status, wanted_status);                                             \
        if (!strstr(error.message, words))                                                         \
            fail_msg("\"%s\" lacks \"%s\"", error.message, words);                                 \
    } while (0)

#define RUN_TESTS(...)                                                                             \
    int main(void) {                                                                               \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                           \
        return lacks_instruction_set() ? 77 : cmocka_run_group_tests(tests, NULL, NULL);           \
    }

#endif
