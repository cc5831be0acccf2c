#include "kernels/random.h"
#include "cpu/bit_runs.h"

enum { RANDOM_TASK_ELEMENTS = 1 << 15 };

/* Given a distribution that it knows, the compiler vectorises the loop. */
QP_INLINE void draw_from(qp_random_job job, qp_distribution distribution, int64_t first, int count,
                         uint64_t *lanes) {
    job.distribution = distribution;
    for (int i = 0; i < count; i++)
        lanes[i] = random_element(&job, first + i);
}

static void draw(qp_random_job job, int64_t first, int count, uint64_t *lanes) {
    if (job.distribution == QP_NORMAL)
        draw_from(job, QP_NORMAL, first, count, lanes);
    else if (job.distribution == QP_BERNOULLI)
        draw_from(job, QP_BERNOULLI, first, count, lanes);
    else
        draw_from(job, QP_UNIFORM, first, count, lanes);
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
