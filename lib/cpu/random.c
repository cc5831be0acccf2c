#include "kernels/random.h"
#include "cpu/cpu.h"

enum { RANDOM_TASK_ELEMENTS = 1 << 15 };

static void draw(qp_random_job job, int64_t first, int count, uint64_t *lanes) {
    if (job.distribution == QP_NORMAL)
        for (int i = 0; i < count; i++)
            lanes[i] = random_normal(job.seed, first + i, job.mean, job.deviation);
    else if (job.distribution == QP_BERNOULLI)
        for (int i = 0; i < count; i++)
            lanes[i] = random_fraction(job.seed, 0, first + i) < job.mean;
    else if (job.span <= UINT32_MAX)
        for (int i = 0; i < count; i++)
            lanes[i] = job.low + random_narrow(job.seed, first + i, (uint32_t)job.span);
    else
        for (int i = 0; i < count; i++)
            lanes[i] = job.low + random_wide(job.seed, first + i, job.span);
}

static void random_task(void *context, int64_t begin, int64_t end) {
    const qp_random_job *job = context;
    CACHE_ALIGNED uint64_t lanes[LANE_TILE];
    for (int64_t first = begin; first < end; first += LANE_TILE) {
        int count = (int)qp_min(LANE_TILE, end - first);
        draw(*job, first, count, lanes);
        cpu_pack_tile(lanes, sizeof lanes[0], count, qp_planes_from(job->out, first));
    }
}

qp_status cpu_random(const qp_random_job *job, qp_error *error) {
    (void)error;
    qp_parallel_for(job->count, long_run(job->count, RANDOM_TASK_ELEMENTS), random_task,
                    (void *)job);
    return QP_OK;
}
