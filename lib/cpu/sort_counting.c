/* Sorted codes are a histogram, written out as runs of equal bits in each plane. */
#include "cpu/bit_runs.h"

enum { COUNTING_TASK_ELEMENTS = 1 << 18, FILL_TASK_ELEMENTS = 1 << 19 };

typedef struct {
    qp_planes out;
    uint64_t flips;
    const uint64_t *ends; /* of each key's run */
    int flags;
} fill_plan;

/* Plane p changes only between keys that differ in it or above. */
static void fill_task(void *context, int64_t begin, int64_t end) {
    static const uint8_t constants[2 + VECTOR_BYTES] = {0x40};
    const fill_plan *plan = context;
    for (int p = 0; p < plan->out.type.bits; p++) {
        qp_planes plane = qp_planes_select(plan->out, p, 1);
        for (int64_t at = begin, key = 0; at < end; key += INT64_C(1) << p) {
            int64_t stop = qp_min((int64_t)plan->ends[key + (INT64_C(1) << p) - 1], end);
            if (stop <= at)
                continue;
            qp_planes bit = {(uint8_t *)constants, 0, (int64_t)((key ^ plan->flips) >> p & 1),
                             plane.type};
            bool is_near_an_end = at - begin < 8 || end - stop < 8;
            copy_run(bit, 0, qp_planes_from(plane, at), stop - at,
                     (stop - at > FILL_TASK_ELEMENTS / 8 ? plan->flags : 0) |
                         (is_near_an_end ? SHARED_ENDS : 0));
            at = stop;
        }
    }
    if (plan->flags & STREAMED)
        vbyte_fence();
}

static qp_status lines_task(void *context, int64_t begin, int64_t end, qp_error *error) {
    const qp_sort_job *job = context;
    int64_t bins = INT64_C(1) << job->in.type.bits, length = job->lines.length;
    QP_SCOPED(qp_drop_memory) uint64_t *ends = qp_allocate(2 * bins * sizeof *ends);
    if (!ends)
        return QP_FAIL_MEMORY(error);
    uint64_t *counts = ends + bins;
    for (int64_t line = begin; line < end; line++) {
        qp_tally_job tally = {QP_SUM, qp_planes_from(job->in, line * length), .count = length,
                              .bins = bins};
        QP_TRY(cpu_tally_bins(&tally, sizeof *counts, counts, error));
        for (int64_t key = 0; key < bins; key++)
            ends[key] = (key ? ends[key - 1] : 0) + counts[job->descending ? bins - 1 - key : key];
        fill_plan plan = {qp_planes_from(job->values, line * job->keep),
                          key_flips(job->in.type, job->descending), ends,
                          job->keep / 8 * job->in.type.bits >= STREAM_BYTES ? STREAMED : 0};
        qp_parallel_for(job->keep, long_run(job->keep, FILL_TASK_ELEMENTS), fill_task, &plan);
    }
    return QP_OK;
}

qp_status cpu_sort_by_counting(const qp_sort_job *job, qp_error *error) {
    int64_t lines = job->lines.outer;
    return qp_parallel_try(lines,
                           long_run(lines, qp_divide_up(COUNTING_TASK_ELEMENTS, job->lines.length)),
                           lines_task, (void *)job, error);
}
