/* Kernels that find and encode tensors that need no rounding. */
#ifndef QP_CUDA_EXACT_H
#define QP_CUDA_EXACT_H

#include "cuda/words.h"

#include "kernels/exact.h"

/* It starts as zeros. A slot holds an inverted pattern, so the one that it cannot hold is a NaN. */
typedef struct {
    int64_t count;
    uint64_t patterns[QP_MAX_LEVELS + 1], slots[SLOTS];
} distinct_table;

typedef struct {
    const void *values;
    int size, limit;
    distinct_table *table;
} distinct_arguments;

QP_INLINE void collect_thread(const distinct_arguments *a, int64_t i) {
    uint64_t pattern = load_element(a->values, i, a->size);
    distinct_table *table = a->table;
    if (!~pattern)
        total_add(&table->count, SLOTS);
    /* Many threads may fill the table before any sees that it is past its limit. A plain read may
     * come from a stale cache, so a long search checks again. */
    for (int tried = 0; tried < SLOTS; tried++) {
        if ((tried < 2 ? table->count : *(volatile int64_t *)&table->count) > a->limit)
            return;
        uint64_t held = claim_slot(&table->slots[(first_slot(pattern) + tried) % SLOTS], ~pattern);
        int64_t place = held ? a->limit : total_add(&table->count, 1);
        if (place < a->limit)
            table->patterns[place] = pattern;
        if (!held || held == ~pattern)
            return;
    }
}

/* Elements and groups count from the start of the job's run. */
typedef struct {
    qp_quantize_job job;
    int64_t first;
    const indexed_set *indexed;
    int64_t *magnitudes;
    uint32_t *failed;
} exact_arguments;

QP_INLINE uint64_t pattern_at(const exact_arguments *a, int64_t i) {
    return load_element(a->job.values, i, qp_job_value_size(&a->job));
}

QP_INLINE uint64_t by_table_element(const exact_arguments *a, int64_t i) {
    int code = code_in_set(a->indexed, pattern_at(a, i));
    note_bits(a->failed, code < 0);
    return (uint64_t)code;
}

QP_INLINE int64_t *group_magnitude(const exact_arguments *a, int64_t i) {
    return a->magnitudes + (qp_group_of(&a->job.groups, a->first + i) - a->job.first_group);
}

QP_INLINE int64_t magnitude_at(const exact_arguments *a, int64_t i) {
    return (int64_t)without_sign(pattern_at(a, i), qp_job_value_size(&a->job));
}

QP_INLINE void find_magnitudes_thread(const exact_arguments *a, int64_t i) {
    total_max(group_magnitude(a, i), magnitude_at(a, i));
}

QP_INLINE uint64_t by_sign_element(const exact_arguments *a, int64_t i) {
    int64_t own = magnitude_at(a, i);
    note_bits(a->failed, own && own != *group_magnitude(a, i));
    return sign_code(pattern_at(a, i), qp_job_value_size(&a->job));
}

QP_INLINE void store_magnitudes_thread(const exact_arguments *a, int64_t group) {
    uint64_t magnitude = (uint64_t)a->magnitudes[group];
    note_bits(a->failed, !is_finite_magnitude(magnitude, a->job.dtype));
    store_element(a->job.scales, a->job.first_group + group, qp_job_value_size(&a->job), magnitude);
}

#endif
