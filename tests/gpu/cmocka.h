/* The little of cmocka that test_devices.c uses, since a GPU's host may lack it. */
#ifndef QP_TESTS_GPU_CMOCKA_H
#define QP_TESTS_GPU_CMOCKA_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct CMUnitTest {
    const char *name;
    void (*run)(void **state);
};

#define cmocka_unit_test(test)                                                                     \
    { #test, test }
#define fail_msg(format, ...)                                                                      \
    (fprintf(stderr, "%s:%d: " format "\n", __FILE__, __LINE__, __VA_ARGS__), _Exit(1))
#define assert_true(holds) ((holds) ? (void)0 : fail_msg("%s", #holds))
#define assert_null(pointer) assert_true(!(pointer))
#define assert_int_equal(a, b) assert_true((a) == (b))
#define assert_string_equal(a, b) assert_true(strcmp(a, b) == 0)
#define assert_memory_equal(a, b, nbytes) assert_true(memcmp(a, b, nbytes) == 0)

static inline int run_each(const struct CMUnitTest *tests, size_t count) {
    for (size_t i = 0; i < count; i++) {
        tests[i].run(NULL);
        printf("passed: %s\n", tests[i].name);
    }
    return 0;
}

#define cmocka_run_group_tests(tests, setup, teardown)                                             \
    run_each(tests, sizeof(tests) / sizeof((tests)[0]))

#endif
