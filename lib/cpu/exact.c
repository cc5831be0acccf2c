/* Finds and encodes tensors that need no rounding. */
#include "kernels/exact.h"

#include "cpu/cpu.h"

#include <pthread.h>

QP_INLINE void insert_all(indexed_set *indexed, const void *values, int64_t count, size_t size) {
    qp_value_set *set = &indexed->set;
    for (int64_t i = 0; i < count && set->count <= set->limit; i++) {
        uint64_t pattern = load_element(values, i, size);
        uint16_t *slot = &indexed->slots[find_slot(indexed, pattern)];
        if (!*slot && set->count++ < set->limit) {
            set->patterns[set->count - 1] = pattern;
            *slot = set->count;
        }
    }
}

typedef struct {
    const char *values;
    size_t size;
    indexed_set total;
    pthread_mutex_t lock;
} distinct_job;

static qp_status distinct_task(void *context, int64_t begin, int64_t end, qp_error *error) {
    distinct_job *job = context;
    indexed_set found = {.set.limit = job->total.set.limit};
    WITH_CONSTANT_SIZE(job->size, insert_all, &found, job->values + begin * job->size, end - begin)
    bool fits = found.set.count <= found.set.limit;
    if (fits) {
        pthread_mutex_lock(&job->lock);
        insert_all(&job->total, found.set.patterns, found.set.count, sizeof(uint64_t));
        fits = job->total.set.count <= found.set.limit;
        pthread_mutex_unlock(&job->lock);
    }
    return fits ? QP_OK : QP_FAIL(error, QP_ERROR_OVERFLOW, "too many distinct values");
}

qp_status cpu_collect_distinct(qp_feed *feed, qp_value_set *set, qp_error *error) {
    distinct_job job = {.size = qp_dtype_size(feed->dtype),
                        .total.set.limit = set->limit,
                        .lock = PTHREAD_MUTEX_INITIALIZER};
    for (int64_t first = 0, count; first < feed->shape.size; first += count) {
        count = qp_min(qp_feed_slab(feed), feed->shape.size - first);
        const void *values;
        QP_TRY(feed->read(feed, first, count, &values, error));
        job.values = values;
        /* Most tensors show too many values at once, and need not wake the threads. */
        if (distinct_task(&job, 0, qp_min(count, TILE), NULL) != QP_OK ||
            qp_parallel_try(count, TASK_ELEMENTS, distinct_task, &job, NULL) != QP_OK) {
            set->count = set->limit + 1;
            return QP_OK;
        }
    }
    *set = job.total.set;
    return QP_OK;
}

QP_INLINE void look_up(const indexed_set *indexed, const void *values, int count, uint8_t *codes,
                       bool *found, size_t size) {
    for (int i = 0; i < count && *found; i++) {
        int code = code_in_set(indexed, load_element(values, i, size));
        *found = code >= 0;
        codes[i] = code;
    }
}

/* Sets `magnitude` from the first value that is not zero, and wants the others to share it. */
QP_INLINE void encode_signs(const void *values, int count, uint64_t *magnitude, uint8_t *codes,
                            bool *shared, size_t size) {
    uint64_t differences = 0;
    for (int i = 0; i < count && !*magnitude; i++)
        *magnitude = without_sign(load_element(values, i, size), size);
    for (int i = 0; i < count; i++) {
        uint64_t pattern = load_element(values, i, size), own = without_sign(pattern, size);
        differences |= own ? own ^ *magnitude : 0;
        codes[i] = sign_code(pattern, size);
    }
    *shared = !differences;
}

static qp_status table_task(void *context, int64_t begin, int64_t end, qp_error *error) {
    const qp_quantize_job *job = context;
    indexed_set indexed;
    index_set(&indexed, job->distinct);
    int64_t stop = qp_group_start(&job->groups, job->first_group + end);
    for (int64_t at = qp_group_start(&job->groups, job->first_group + begin); at < stop;
         at += TILE) {
        CACHE_ALIGNED uint8_t codes[TILE];
        int count = (int)qp_min(TILE, stop - at);
        bool found = true;
        WITH_CONSTANT_SIZE(qp_dtype_size(job->dtype), look_up, &indexed, qp_job_values_at(job, at),
                           count, codes, &found)
        if (!found)
            return QP_FAIL(error, QP_ERROR_ARGUMENT, "not in the table");
        cpu_pack_tile(codes, 1, count, qp_planes_from(job->codes, at));
    }
    return QP_OK;
}

static qp_status sign_task(void *context, int64_t begin, int64_t end, qp_error *error) {
    const qp_quantize_job *job = context;
    size_t size = qp_dtype_size(job->dtype);
    for (int64_t group = job->first_group + begin; group < job->first_group + end; group++) {
        uint64_t magnitude = 0;
        int64_t stop = qp_group_start(&job->groups, group + 1);
        for (int64_t at = qp_group_start(&job->groups, group); at < stop; at += TILE) {
            CACHE_ALIGNED uint8_t codes[TILE];
            int count = (int)qp_min(TILE, stop - at);
            bool shared;
            WITH_CONSTANT_SIZE(size, encode_signs, qp_job_values_at(job, at), count, &magnitude,
                               codes, &shared)
            if (!shared || !is_finite_magnitude(magnitude, job->dtype))
                return QP_FAIL(error, QP_ERROR_ARGUMENT, "not ternary");
            cpu_pack_tile(codes, 1, count, qp_planes_from(job->codes, at));
        }
        store_element(job->scales, group, size, magnitude);
    }
    return QP_OK;
}

bool cpu_encode_exactly(const qp_quantize_job *job) {
    qp_fallible_task *task = job->method == QP_BY_TABLE ? table_task : sign_task;
    int64_t grain = qp_divide_up(TASK_ELEMENTS, job->groups.size);
    return task((void *)job, 0, 1, NULL) == QP_OK &&
           qp_parallel_try(job->group_count, grain, task, (void *)job, NULL) == QP_OK;
}
