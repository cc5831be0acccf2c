/* Planes to planes. A copy goes by runs of bits where both sides have them, by bit transposes where
 * their runs cross, and otherwise through boxes of bytes. */
#include "cpu/walk.h"

enum {
    SHORTEST_RUN = 24,
    /* A ragged end brings its line into the cache, which stalls the stream beside it. */
    SHORTEST_STREAM = 1 << 16,
    /* In bits of all the planes. */
    COPY_TASK_WORK = 1 << 21,
    /* What starting a run costs, in the same unit. */
    RUN_OVERHEAD = 512
};

/* Long runs are cut into pieces, which the last axis counts. */
typedef struct {
    const qp_copy_job *job;
    qp_axis axes[QP_MAX_AXES];
    int64_t piece;
    int flags;
} run_plan;

QP_INLINE void copy_runs(const run_plan *plan, int64_t begin, int64_t end, int step) {
    const qp_copy_job job = *plan->job;
    int last = job.ndim - 1;
    int64_t length = job.axes[last].length, piece = plan->piece;
    walk w;
    walk_start(&w, plan->axes, job.ndim - (piece == length), begin);
    for (int64_t run = begin; run < end; run++, walk_on(&w))
        copy_run(qp_planes_from(job.from, w.from), step, qp_planes_from(job.to, w.to),
                 piece == length ? length : qp_min(piece, length - w.index[last] * piece),
                 plan->flags | ends_of_task(run, begin, end));
}

static void runs_task(void *context, int64_t begin, int64_t end) {
    const run_plan *plan = context;
    int64_t step = plan->job->axes[plan->job->ndim - 1].from;
    if (step > 0)
        copy_runs(plan, begin, end, 1);
    else if (step < 0)
        copy_runs(plan, begin, end, -1);
    else
        copy_runs(plan, begin, end, 0);
    if (plan->flags & STREAMED)
        vbyte_fence();
}

static void copy_by_runs(const qp_copy_job *job, bool streams) {
    qp_axis run = job->axes[job->ndim - 1];
    run_plan plan;
    plan.job = job;
    plan.piece = run.length;
    bool fills_lines = job->to.offset % LINE_BITS == 0 && run.length % LINE_BITS == 0;
    for (int i = 0; i < job->ndim - 1; i++)
        fills_lines &= job->axes[i].to % LINE_BITS == 0;
    plan.flags = streams && (fills_lines || run.length >= SHORTEST_STREAM) ? STREAMED : 0;
    if (run.length * job->to.type.bits > 2 * COPY_TASK_WORK) {
        plan.piece = long_run(run.length, qp_round_up(COPY_TASK_WORK / job->to.type.bits, TILE));
        plan.flags |= SHARED_ENDS;
    }
    memcpy(plan.axes, job->axes, job->ndim * sizeof run);
    plan.axes[job->ndim - 1] =
        (qp_axis){qp_divide_up(run.length, plan.piece), run.from * plan.piece, plan.piece};
    int64_t runs = walk_length(plan.axes, job->ndim);
    int64_t least = qp_divide_up(COPY_TASK_WORK, (plan.piece + RUN_OVERHEAD) * job->to.type.bits);
    qp_parallel_for(runs, long_run(runs, least), runs_task, &plan);
}

static void copy_one(const qp_copy_job *job, bool streams) {
    qp_axis last = job->axes[job->ndim - 1];
    bool fills_runs = last.to == 1 && last.length >= SHORTEST_RUN;
    if (llabs(last.from) <= 1 && (fills_runs || (last.to == 1 && job->ndim == 1))) {
        copy_by_runs(job, streams);
        return;
    }
    for (int i = 0; fills_runs && i < job->ndim - 1; i++)
        if (job->axes[i].from == 1 && job->axes[i].length >= SHORTEST_RUN) {
            cpu_copy_transposed(job, i);
            return;
        }
    cpu_copy_boxes(job);
}

typedef struct {
    const qp_copy_job *jobs;
    bool streams;
} batch;

static void batch_task(void *context, int64_t begin, int64_t end) {
    const batch *all = context;
    for (int64_t i = begin; i < end; i++)
        copy_one(&all->jobs[i], all->streams);
}

qp_status cpu_copy(const qp_copy_job *jobs, int64_t count, qp_error *error) {
    (void)error;
    int64_t work = 0, most = 0;
    bool all_runs = true;
    for (const qp_copy_job *job = jobs; job < jobs + count; job++) {
        int64_t own = walk_length(job->axes, job->ndim) * job->to.type.bits;
        work += own + RUN_OVERHEAD;
        most = qp_max(most, own);
        all_runs &= job->ndim == 1 && job->axes[0].to == 1;
    }
    batch all = {jobs, work / 4 >= STREAM_TRAFFIC};
    /* Other jobs interleave, so only single runs can go side by side. */
    if (all_runs && work > COPY_TASK_WORK && most < work / qp_thread_count() / 2)
        qp_parallel_for(count, qp_divide_up(COPY_TASK_WORK, work / count), batch_task, &all);
    else
        batch_task(&all, 0, count);
    return QP_OK;
}
