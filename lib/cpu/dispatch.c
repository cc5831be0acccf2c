/* Chooses the table for this processor. */
#include "core/backend.h"

#include <pthread.h>

extern const qp_backend qp_backend_baseline, qp_backend_avx2, qp_backend_avx512;

static const qp_backend *chosen;

static void choose(void) {
    const struct {
        const qp_backend *table;
        bool supported;
    } tiers[] = {
        {&qp_backend_baseline, true},
#ifdef __x86_64__
        /* Every processor with AVX2 also has F16C and FMA. */
        {&qp_backend_avx2, __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2")},
        /* Ice Lake, Zen 4 and later. */
        {&qp_backend_avx512,
         __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
             __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vbmi") &&
             __builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512vpopcntdq")},
#endif
    };
    const char *cap = getenv("QPLANES_ISA");
    for (size_t i = 0; i < QP_COUNT(tiers) && tiers[i].supported; i++) {
        chosen = tiers[i].table;
        if (cap && strcmp(cap, chosen->name) == 0)
            break;
    }
}

const qp_backend *qp_cpu_backend(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose);
    return chosen;
}

const char *qp_instruction_set(void) {
    return qp_cpu_backend()->name;
}
