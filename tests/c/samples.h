/* What the tests share that needs no cmocka. Random data is the same on every machine. */
#ifndef QP_TESTS_SAMPLES_H
#define QP_TESTS_SAMPLES_H

#include <qplanes/qplanes.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define SHAPE(...)                                                                                 \
    (int)COUNT(((int64_t[]){__VA_ARGS__})), (int64_t[]) {                                          \
        __VA_ARGS__                                                                                \
    }
#define ARRAY(values, dtype, ...)                                                                  \
    (&(qp_array){values, dtype, SHAPE(__VA_ARGS__), NULL, false, NULL})

/* Exactly this many bytes, so that the sanitizer sees any step outside. */
static inline void *allocate(size_t nbytes) {
    void *memory = calloc(nbytes ? nbytes : 1, 1);
    if (!memory)
        abort();
    return memory;
}

/* Weak, so that the files of one program share it. */
__attribute__((weak)) uint64_t random_state;

/* splitmix64 */
static inline uint64_t random_bits(void) {
    uint64_t bits = random_state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

/* Near enough to a standard normal. */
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

#endif
