#include "kernels/random.h"
#include "cpu/bit_runs.h"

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

static void planes_task(void *context, int64_t begin, int64_t end) {
    const qp_random_job *job = context;
    CACHE_ALIGNED uint64_t words[RANDOM_TASK_ELEMENTS / 64 + 2 * VECTOR_BYTES / 8];
    for (int p = 0; p < job->out.type.bits; p++) {
        qp_planes plane = qp_planes_from(qp_planes_select(job->out, p, 1), begin);
        for (int64_t i = 0; i * 64 < end - begin; i++)
            words[i] = random_plane(job->seed, p, begin / 64 + i);
        copy_run(planes_in(words, 0, plane.type), 1, plane, end - begin, SHARED_ENDS);
    }
}

qp_status cpu_random(const qp_random_job *job, qp_error *error) {
    (void)error;
    qp_parallel_for(job->count, RANDOM_TASK_ELEMENTS, draws_planes(job) ? planes_task : random_task,
                    (void *)job);
    return QP_OK;
}
