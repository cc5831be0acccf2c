/* One test for each row of operations/table.c. */
#include "operations/harness.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

void report_failure(const char *message) {
    fail_msg("%s", message);
}

static void run_row(void **row) {
    end_trial();
    run_trials(*row);
}

int main(int count, char **arguments) {
    if (lacks_instruction_set())
        return 77;
    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    struct CMUnitTest *tests = allocate(operation_count * sizeof *tests);
    for (size_t i = 0; i < operation_count; i++)
        tests[i] = (struct CMUnitTest){operations[i].name, run_row,
                                       .initial_state = (void *)&operations[i]};
    int failed = _cmocka_run_group_tests("operations", tests, operation_count, NULL, NULL);
    free(tests);
    return failed != 0;
}
