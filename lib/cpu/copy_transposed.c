/* Copies whose source runs along one axis, `down`, and whose target along another, `across`.
 * Each plane moves in panes: a word down, and as far across as fills the first-level cache. */
#include "cpu/walk.h"

enum {
    PANE_BITS = 8 * (32 << 10) / WORD_BITS,
    LANES_OF_64 = PANE_BITS / 64,
    STRETCH = 1 << 15,
    TASK_BITS = 1 << 18
};

QP_INLINE void exchange_held(vword *words, int apart) {
    vword held[8];
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++)
        held[i] = words[i * apart];
    exchange_eight(held, apart);
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++)
        words[i * apart] = held[i];
}

/* In each 64-bit lane, bit i of word j becomes bit j of word i. */
static void transpose_lanes(vword words[64]) {
    for (int i = 0; i < 8; i++)
        exchange_held(words + 8 * i, 1);
    for (int i = 0; i < 8; i++)
        exchange_held(words + i, 8);
}

/* Element e of a lane is its bit e ^ 7. */
static void transpose_pane(const uint8_t *plane, int64_t at, int64_t step, int rows, int columns,
                           uint64_t out[WORD_BITS][LANES_OF_64]) {
    for (int lane = 0; lane * 64 < rows; lane++) {
        vword words[64];
        for (int i = 0; i < 64; i++)
            words[i ^ 7] = load_word(plane, at + qp_min(lane * 64 + i, rows - 1) * step);
        transpose_lanes(words);
        for (int part = 0; part * 64 < columns; part++)
#pragma GCC unroll 8
            for (int i = 0; i < 64; i++)
                out[part * 64 + (i ^ 7)][lane] = ((const any64 *)&words[i])[part];
    }
}

/* The last three axes count planes, stretches across, and panes down. */
typedef struct {
    const qp_copy_job *job;
    qp_axis down, across, axes[QP_MAX_AXES + 1];
    int ndim;
} transpose_plan;

static void transpose_task(void *context, int64_t begin, int64_t end) {
    const transpose_plan *plan = context;
    const qp_copy_job *job = plan->job;
    qp_axis down = plan->down, across = plan->across;
    CACHE_ALIGNED uint64_t pane[WORD_BITS + 2][LANES_OF_64];
    qp_planes line = planes_in(pane, 0, (qp_code_type){1, false});
    walk w;
    walk_start(&w, plan->axes, plan->ndim, begin);
    for (int64_t i = begin; i < end; i++, walk_on(&w)) {
        const int64_t *index = w.index + plan->ndim - 3;
        int64_t length = qp_min(STRETCH, across.length - index[1] * STRETCH);
        int columns = (int)qp_min(WORD_BITS, down.length - index[2] * WORD_BITS);
        qp_planes to = qp_planes_select(job->to, (int)index[0], 1);
        for (int64_t done = 0; done < length; done += PANE_BITS) {
            int rows = (int)qp_min(PANE_BITS, length - done);
            transpose_pane(plane_at(job->from, (int)index[0]),
                           job->from.offset + w.from + done * across.from, across.from, rows,
                           columns, pane);
            /* The last pane may be too short to keep the one before it out of a shared byte. */
            int flags =
                (done ? 0 : SHARED_HEAD) | (length - done < PANE_BITS + 8 ? SHARED_TAIL : 0);
            for (int column = 0; column < columns; column++)
                copy_run(qp_planes_from(line, column * PANE_BITS), 1,
                         qp_planes_from(to, w.to + column * down.to + done), rows, flags);
        }
    }
}

void cpu_copy_transposed(const qp_copy_job *job, int down_axis) {
    qp_axis down = job->axes[down_axis], across = job->axes[job->ndim - 1];
    transpose_plan plan = {.job = job, .down = down, .across = across};
    for (int i = 0; i < job->ndim - 1; i++)
        if (i != down_axis)
            plan.axes[plan.ndim++] = job->axes[i];
    plan.axes[plan.ndim++] = (qp_axis){job->to.type.bits, 0, 0};
    plan.axes[plan.ndim++] =
        (qp_axis){qp_divide_up(across.length, STRETCH), across.from * STRETCH, STRETCH};
    plan.axes[plan.ndim++] =
        (qp_axis){qp_divide_up(down.length, WORD_BITS), WORD_BITS, down.to * WORD_BITS};
    qp_parallel_for(walk_length(plan.axes, plan.ndim),
                    qp_divide_up(TASK_BITS, WORD_BITS * qp_min(across.length, STRETCH)),
                    transpose_task, &plan);
}
