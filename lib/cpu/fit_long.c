/* The passes over long groups, whose tiles the threads share. */
#include "cpu/fitting.h"

#include "kernels/fit_long.h"

#include <pthread.h>

enum { TASK_TILES = 16 };

typedef struct pass_job pass_job;
typedef void tile_pass(pass_job *shared, float *values, int64_t first, int count);

struct pass_job {
    const qp_quantize_job *job;
    long_group *group;
    tile_pass *pass;
    pthread_mutex_t lock;
    const void *slab;
    int64_t slab_first;
};

static const void *values_at(const pass_job *shared, int64_t in_slab) {
    return (const char *)shared->slab + in_slab * qp_job_value_size(shared->job);
}

/* Returns false if a value is not finite, or could not be read. */
static bool for_each_slab(const qp_quantize_job *job, long_group *group, qp_task *task,
                          tile_pass *pass) {
    pass_job shared = {job, group, pass, PTHREAD_MUTEX_INITIALIZER, NULL, group->first};
    qp_feed *feed = job->feed;
    int64_t end = group->first + group->length;
    for (int64_t count; shared.slab_first < end && !group->not_finite; shared.slab_first += count) {
        count = feed ? qp_min(end - shared.slab_first, qp_feed_slab(feed)) : group->length;
        if (!feed)
            shared.slab = qp_job_values_at(job, group->first);
        else if (feed->read(feed, shared.slab_first, count, &shared.slab, NULL) != QP_OK)
            return false;
        qp_parallel_for(count, (int64_t)TASK_TILES * LONG_TILE, task, &shared);
    }
    return !group->not_finite;
}

static void pass_task(void *context, int64_t begin, int64_t end) {
    pass_job *shared = context;
    CACHE_ALIGNED float values[LONG_TILE];
    for (; begin < end; begin += LONG_TILE) {
        int count = (int)qp_min(LONG_TILE, end - begin);
        load_floats(shared->job, values_at(shared, begin), count, (int)shared->group->exponent,
                    values);
        shared->pass(shared, values, shared->slab_first + begin, count);
    }
}

static void exponent_task(void *context, int64_t begin, int64_t end) {
    pass_job *shared = context;
    int exponent =
        float64_exponent(values_at(shared, begin), (int)(end - begin), shared->job->offset);
    pthread_mutex_lock(&shared->lock);
    total_max(&shared->group->exponent, exponent);
    pthread_mutex_unlock(&shared->lock);
}

static void find_range(pass_job *shared, float *values, int64_t first, int count) {
    (void)first;
    value_range range = range_start();
    range_add_run(&range, values, count);
    pthread_mutex_lock(&shared->lock);
    merge_range(shared->group, &range);
    pthread_mutex_unlock(&shared->lock);
}

static void count_bins(pass_job *shared, float *values, int64_t first, int count) {
    (void)first;
    CACHE_ALIGNED int32_t places[LONG_TILE];
    uint16_t bins[BINS + 1] = {0};
    bin_run(shared->group, values, count, places, bins);
    pthread_mutex_lock(&shared->lock);
    merge_bins(shared->group, bins);
    pthread_mutex_unlock(&shared->lock);
}

static void encode(pass_job *shared, float *values, int64_t first, int count) {
    CACHE_ALIGNED int32_t codes[LONG_TILE];
    tile_sums sums = {0};
    encode_run(shared->job, shared->group, values, count, codes, &sums);
    cpu_pack_tile(codes, sizeof codes[0], count, qp_planes_from(shared->job->codes, first));
    pthread_mutex_lock(&shared->lock);
    merge_sums(shared->group, &sums);
    pthread_mutex_unlock(&shared->lock);
}

static bool fit_lanes(const qp_quantize_job *job, int64_t first, int count) {
    long_group groups[LANES];
    for (int lane = 0; lane < count; lane++) {
        long_group_start(job, first + lane, &groups[lane]);
        if ((job->dtype == QP_FLOAT64 && !for_each_slab(job, &groups[lane], exponent_task, NULL)) ||
            !for_each_slab(job, &groups[lane], pass_task, find_range))
            return false;
    }
    FIT_GROUPS(lanes, BINS);
    set_long_ranges(groups, count, &lanes);
    for (int lane = 0; searches_bins(job) && lane < count; lane++)
        if (!for_each_slab(job, &groups[lane], pass_task, count_bins))
            return false;
    fit_long_lanes(job, first, groups, count, &lanes);
    for (int lane = 0; lane < count; lane++) {
        if (!for_each_slab(job, &groups[lane], pass_task, encode))
            return false;
        job->errors[first + lane - job->first_group] = long_group_error(&groups[lane]);
    }
    return true;
}

static qp_status fit_task(void *context, int64_t begin, int64_t end, qp_error *error) {
    const qp_quantize_job *job = context;
    for (; begin < end; begin += LANES)
        if (!fit_lanes(job, job->first_group + begin, (int)qp_min(LANES, end - begin)))
            return QP_FAIL(error, QP_ERROR_ARGUMENT, "not finite");
    return QP_OK;
}

bool cpu_fit_long_groups(const qp_quantize_job *job) {
    /* With one piece here, the threads are free for the passes inside each group. */
    int64_t grain = job->groups.size >= TASK_ELEMENTS ? job->group_count : SUM_LANES;
    return qp_parallel_try(job->group_count, grain, fit_task, (void *)job, NULL) == QP_OK;
}
