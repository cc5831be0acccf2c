/* Quantizes long groups: finds each one's range, fits its histogram, and encodes it.
 * Each pass is a loop over tiles whose results combine in any order, so threads can share a group.
 */
#include "cpu/fitting.h"

#include <pthread.h>

enum {
    BINS = QP_SHORT_GROUP,
    /* With more bits, a bin is too wide to show the rounding. */
    MAX_SEARCH_BITS = 5,
    /* Sums keep this many partial results, whatever the vector's width. */
    SUM_LANES = 16,
    TASK_TILES = 16
};

typedef struct long_group long_group;
typedef void tile_pass(long_group *group, float *values, int64_t first, int count);

struct long_group {
    const qp_quantize_job *job;
    int64_t first, length;
    pthread_mutex_t lock;
    tile_pass *pass;
    const void *slab;
    int64_t slab_first;
    bool failed; /* a value is not finite, or could not be read */

    int exponent;
    float low, high, least_magnitude, factor;
    int64_t *bins;
    float scale, bias;
    /* Fixed point with 64 bits of fraction, since float sums depend on their order. */
    unsigned __int128 squared_error, squared_values;
};

static const void *values_at(const long_group *group, int64_t in_slab) {
    return (const char *)group->slab + in_slab * qp_dtype_size(group->job->dtype);
}

static void for_each_slab(long_group *group, qp_task *task) {
    qp_feed *feed = group->job->feed;
    int64_t end = group->first + group->length, count;
    for (group->slab_first = group->first; group->slab_first < end; group->slab_first += count) {
        count = feed ? qp_min(end - group->slab_first, qp_feed_slab(feed)) : group->length;
        if (!feed)
            group->slab = qp_job_values_at(group->job, group->first);
        else if (feed->read(feed, group->slab_first, count, &group->slab, NULL) != QP_OK)
            group->failed = true;
        if (group->failed)
            return;
        qp_parallel_for(count, (int64_t)TASK_TILES * TILE, task, group);
    }
}

static void pass_task(void *context, int64_t begin, int64_t end) {
    long_group *group = context;
    CACHE_ALIGNED float values[TILE];
    for (; begin < end; begin += TILE) {
        int count = (int)qp_min(TILE, end - begin);
        load_floats(group->job, values_at(group, begin), count, group->exponent, values);
        group->pass(group, values, group->slab_first + begin, count);
    }
}

static void run_pass(long_group *group, tile_pass *pass) {
    group->pass = pass;
    for_each_slab(group, pass_task);
}

static void exponent_task(void *context, int64_t begin, int64_t end) {
    long_group *group = context;
    int exponent =
        float64_exponent(values_at(group, begin), (int)(end - begin), group->job->offset);
    pthread_mutex_lock(&group->lock);
    group->exponent = (int)qp_max(group->exponent, exponent);
    pthread_mutex_unlock(&group->lock);
}

static void pad(float *values, int count, float padding) {
    for (int i = count; i % SUM_LANES; i++)
        values[i] = padding;
}

static void find_range(long_group *group, float *values, int64_t first, int count) {
    (void)first;
    pad(values, count, values[0]);
    value_range range = range_start();
    for (int i = 0; i < count; i += LANES)
        range_add(&range, vfloat_load(values + i));
    pthread_mutex_lock(&group->lock);
    for (int lane = 0; lane < LANES; lane++) {
        /* Adding zero makes the two zeros one, so that the order of tiles cannot show. */
        group->low = range.low[lane] < group->low ? range.low[lane] + 0 : group->low;
        group->high = range.high[lane] > group->high ? range.high[lane] + 0 : group->high;
        if (range.least_magnitude[lane] == 0)
            group->least_magnitude = 0;
    }
    group->failed |= !range_is_finite(&range);
    pthread_mutex_unlock(&group->lock);
}

/* Zeros are left out, since they come back exactly whatever the fit. */
static void count_bins(long_group *group, float *values, int64_t first, int count) {
    (void)first;
    float low = group->low * group->factor, width = group->high * group->factor - low;
    float per_unit = width > 0 ? BINS / width : 0;
    CACHE_ALIGNED int32_t places[TILE];
    pad(values, count, 0);
    for (int i = 0; i < count; i += LANES) {
        vfloat value = vfloat_load(values + i);
        vfloat place = vfloat_clamp((value * group->factor - low) * per_unit, (vfloat){0},
                                    vfloat_of(BINS - 1));
        place = vfloat_select(value == 0, vfloat_of(BINS), place);
        vbyte_store(places + i, (vbyte) __builtin_convertvector(place, vint));
    }
    uint16_t bins[BINS + 1] = {0};
    for (int i = 0; i < count; i++)
        bins[places[i]]++;
    pthread_mutex_lock(&group->lock);
    for (int bin = 0; bin < BINS; bin++)
        group->bins[bin] += bins[bin];
    pthread_mutex_unlock(&group->lock);
}

static unsigned __int128 fixed_point_sum(const vfloat *partial, double factor) {
    double sum = 0;
    for (int i = 0; i < SUM_LANES; i++)
        sum += partial[i / LANES][i % LANES];
    return (unsigned __int128)(sum * factor * 0x1p64);
}

static void encode(long_group *group, float *values, int64_t first, int count) {
    const qp_quantize_job *job = group->job;
    float inverse = 1 / group->scale, top_code = (float)((1 << job->type.bits) - 1);
    CACHE_ALIGNED int32_t codes[TILE];
    vfloat errors[SUM_LANES / LANES] = {0}, squares[SUM_LANES / LANES] = {0};
    vint index = {0};
    for (int lane = 0; lane < LANES; lane++)
        index[lane] = lane;
    pad(values, count, 0);
    for (int row = 0; row < count; row += SUM_LANES)
        for (int part = 0; part < SUM_LANES / LANES; part++) {
            int at = row + part * LANES;
            vfloat value = vfloat_load(values + at) * group->factor;
            vfloat position = value * inverse - group->bias, code = fit_code(position, top_code);
            vfloat residual = vfloat_select(index + at < count, code - position, (vfloat){0});
            errors[part] += residual * residual;
            squares[part] += value * value;
            vbyte_store(codes + at,
                        (vbyte)(__builtin_convertvector(code, vint) - code_origin(job->type)));
        }
    cpu_pack_tile(codes, sizeof codes[0], count, qp_planes_from(job->out->planes, first));
    pthread_mutex_lock(&group->lock);
    group->squared_error += fixed_point_sum(errors, (double)group->scale * group->scale);
    group->squared_values += fixed_point_sum(squares, 1);
    pthread_mutex_unlock(&group->lock);
}

static long_group measure_group(const qp_quantize_job *job, int64_t number) {
    int64_t first = qp_group_start(&job->groups, number);
    long_group group = {.job = job,
                        .first = first,
                        .length = qp_group_start(&job->groups, number + 1) - first,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .low = FLT_MAX,
                        .high = -FLT_MAX,
                        .least_magnitude = FLT_MAX};
    if (job->dtype == QP_FLOAT64) {
        group.exponent = 1 - DBL_MAX_EXP;
        for_each_slab(&group, exponent_task);
    }
    run_pass(&group, find_range);
    return group;
}

static void summarise(long_group *group, int lane, fit_groups *lanes) {
    int64_t bins[BINS] = {0};
    group->bins = bins;
    run_pass(group, count_bins);
    group->bins = NULL;
    float weight = BINS / (float)group->length;
    for (int bin = 0; bin < BINS; bin++)
        lanes->weights[bin][lane] = (float)bins[bin] * weight;
}

static bool fit_lanes(const qp_quantize_job *job, int64_t first, int count) {
    long_group groups[LANES];
    value_range range = {{0}, {0}, {0}, {0}};
    vint exponents = {0};
    for (int lane = 0; lane < count; lane++) {
        groups[lane] = measure_group(job, first + lane);
        if (groups[lane].failed)
            return false;
        range.low[lane] = groups[lane].low;
        range.high[lane] = groups[lane].high;
        range.least_magnitude[lane] = groups[lane].least_magnitude;
        exponents[lane] = groups[lane].exponent;
    }
    fit_groups lanes;
    vfloat factor = set_range(&lanes, &range, exponents);
    lanes.is_summary = true;
    lanes.length = job->type.bits <= MAX_SEARCH_BITS ? BINS : 0;
    for (int bin = 0; bin < lanes.length; bin++) {
        lanes.values[bin] = lanes.low + (lanes.high - lanes.low) * (((float)bin + 0.5F) / BINS);
        lanes.weights[bin] = (vfloat){0};
    }
    for (int lane = 0; lane < count; lane++) {
        groups[lane].factor = factor[lane];
        if (lanes.length)
            summarise(&groups[lane], lane, &lanes);
    }
    fit_result fit = fit_search(&lanes, job);
    for (int lane = 0; lane < count; lane++) {
        long_group *group = &groups[lane];
        group->scale = fit.scale[lane];
        group->bias = fit.bias[lane];
        run_pass(group, encode);
        if (group->failed)
            return false;
        store_float_parameters(job, &lanes, &fit, lane, first + lane);
        job->errors[first + lane - job->first_group] =
            (qp_group_error){lanes.is_zero[lane] ? 0 : (float)group->squared_error * 0x1p-64F,
                             (float)group->squared_values * 0x1p-64F, lanes.exponent[lane]};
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
