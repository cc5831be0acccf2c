#ifndef QP_TESTS_SUPPORT_H
#define QP_TESTS_SUPPORT_H

#include <qplanes/qplanes.h>

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define TEST(name) static void name(__attribute__((unused)) void **state)
#define SHAPE(...)                                                                                 \
    (int)COUNT(((int64_t[]){__VA_ARGS__})), (int64_t[]) {                                          \
        __VA_ARGS__                                                                                \
    }
#define ARRAY(values, dtype, ...) (&(qp_array){values, dtype, SHAPE(__VA_ARGS__), NULL, false})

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

/* Exactly this many bytes, so that the sanitizer sees any step outside. */
static inline void *allocate(size_t nbytes) {
    void *memory = calloc(nbytes ? nbytes : 1, 1);
    if (!memory)
        abort();
    return memory;
}

/* splitmix64 */
static inline uint64_t random_bits(void) {
    static uint64_t state;
    uint64_t bits = state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

/* Near enough to a standard normal, and the same on every machine. */
static inline double random_normal(void) {
    double sum = -6;
    for (int i = 0; i < 12; i++)
        sum += (double)(random_bits() >> 11) * 0x1p-53;
    return sum;
}

static inline int64_t random_code(int bits, bool is_signed) {
    uint64_t code = random_bits();
    return is_signed ? (int64_t)code >> (64 - bits) : (int64_t)(code >> (64 - bits));
}

static inline bool lacks_instruction_set(void) {
    const char *wanted = getenv("QPLANES_ISA");
    if (!wanted || strcmp(wanted, qp_instruction_set()) == 0)
        return false;
    printf("skipped: this processor lacks %s\n", wanted);
    return true;
}

#define RUN_TESTS(...)                                                                             \
    int main(void) {                                                                               \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                           \
        return lacks_instruction_set() ? 77 : cmocka_run_group_tests(tests, NULL, NULL);           \
    }

#endif
