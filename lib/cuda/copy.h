/* A thread copies one word of one run of the target. */
#ifndef QP_CUDA_COPY_H
#define QP_CUDA_COPY_H

#include "cuda/words.h"

#include "core/jobs.h"

typedef struct {
    qp_planes from, to;
    qp_axis run;       /* its `to` step is 1 */
    int64_t run_words; /* enough for a run that starts anywhere */
    int ndim;
    qp_axis axes[QP_MAX_AXES];
} copy_arguments;

QP_INLINE uint32_t strided_bits(qp_planes from, int p, int64_t step, owned_word own) {
    if (step == 1)
        return load_bits(from, p, own.first);
    qp_planes plane = qp_planes_select(from, p, 1);
    if (step == 0)
        return 0U - (uint32_t)load_code(plane, 0);
    uint32_t bits = 0;
    for (int lane = 0; lane < WORD_BITS; lane++)
        bits = bits << 1 |
               (has_lane(own, lane) ? (uint32_t)load_code(plane, (own.first + lane) * step) : 0);
    return bits;
}

QP_INLINE void copy_word(qp_planes from, qp_planes to, qp_axis run, int64_t place) {
    owned_word own = word_number(to, run.length, place);
    for (int p = 0; own.mask && p < to.type.bits; p++)
        store_bits(to, p, own, strided_bits(from, p, run.from, own));
}

QP_INLINE void copy_thread(const copy_arguments *a, int64_t thread) {
    qp_planes from = a->from, to = a->to;
    int64_t rest = thread / a->run_words;
    for (int i = a->ndim - 1; i >= 0; rest /= a->axes[i--].length) {
        from.offset += rest % a->axes[i].length * a->axes[i].from;
        to.offset += rest % a->axes[i].length * a->axes[i].to;
    }
    copy_word(from, to, a->run, thread % a->run_words);
}

/* Many jobs of one run each share a launch. */
typedef struct {
    qp_planes from, to;
    qp_axis run;
    int64_t first_thread;
} listed_run;

typedef struct {
    const listed_run *runs;
    int64_t count;
} runs_arguments;

QP_INLINE void copy_runs_thread(const runs_arguments *a, int64_t thread) {
    const listed_run *own = a->runs;
    for (int64_t left = a->count; left > 1; left -= left / 2)
        own += own[left / 2].first_thread <= thread ? left / 2 : 0;
    copy_word(own->from, own->to, own->run, thread - own->first_thread);
}

#endif
