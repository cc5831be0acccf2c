/* The table of operations, for targets that have no cmocka. */
#include "../c/operations/harness.h"

#include <stdio.h>

void report_failure(const char *message) {
    fprintf(stderr, "%s\n", message);
    _Exit(1);
}

int main(void) {
    for (size_t i = 0; i < operation_count; i++)
        run_trials(&operations[i]);
    printf("%zu operations passed on %s\n", operation_count,
           trial.device ? trial.device : qp_instruction_set());
    return 0;
}
