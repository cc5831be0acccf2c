/* The quantizer's kernels. A thread takes a short group, or a tile of a long one. */
#ifndef QP_CUDA_FIT_H
#define QP_CUDA_FIT_H

#include "cuda/blocks.h"

#include "kernels/error_tally.h"
#include "kernels/fit_long.h"
#include "kernels/fit_short.h"
#include "kernels/steady_columns.h"

enum {
    /* Neighbouring threads count in different surveys, or they would queue for a few counters. */
    SURVEY_COPIES = 64,
    /* Groups up to this size have a kernel with a small stack. */
    SMALL_GROUP = 64
};

typedef struct {
    qp_column_job job;
    uint32_t *any;
} column_arguments;

QP_INLINE void weigh_columns_thread(const column_arguments *a, int64_t group) {
    qp_steady_column found = a->job.out[group] = weigh_group(&a->job, group);
    note_bits(a->any, found.weight > 0);
}

/* What comes back from a run. */
typedef struct {
    qp_error_tally tally;
    uint32_t failed;
} fit_outcome;

/* The job's grid is on the device. Threads count from the start of its run. */
typedef struct {
    qp_quantize_job job;
    qp_survey *surveys;
    uint8_t *scale_codes, *bias_codes;
    long_group *groups;
    int64_t first_long, tiles; /* the group that those begin with, and the most tiles in one */
    qp_square_sums *rows;
    qp_error_tally before;
    fit_outcome *outcome;
} fit_arguments;

/* Returns false if a value is not finite. With no room for the values, it sets only their range. */
QP_INLINE bool load_group(const qp_quantize_job *job, int64_t first, int length, fit_groups *groups,
                          vfloat *factor) {
    const char *values = (const char *)qp_job_values_at(job, first);
    int exponent = job->dtype == QP_FLOAT64
                       ? float64_exponent((const double *)values, length, job->offset)
                       : 0;
    value_range range = range_start();
    /* As on the CPU, a short group is padded with its first value. */
    int padded = groups->values ? (int)qp_round_up(job->groups.size, 2) : length;
    for (int i = 0; i < padded; i++) {
        float value;
        load_floats(job, values + (i < length ? i : 0) * qp_job_value_size(job), 1, exponent,
                    &value);
        range_add(&range, value);
        if (groups->values) {
            groups->values[i] = value;
            groups->weights[i] = i < length ? 1 : 0;
        }
    }
    groups->length = (int)job->groups.size;
    *factor = set_range(groups, &range, exponent);
    return range_is_finite(&range);
}

QP_INLINE void survey_thread(const fit_arguments *a, int64_t thread) {
    const qp_quantize_job *job = &a->job;
    int64_t group = job->first_group + thread, first = qp_group_start(&job->groups, group);
    qp_survey *survey = a->surveys + thread % SURVEY_COPIES;
    fit_groups groups = {0};
    vfloat factor;
    if (load_group(job, first, (int)(qp_group_start(&job->groups, group + 1) - first), &groups,
                   &factor))
        survey_lanes(job, &groups, 1, survey);
    else
        total_add(&survey->not_finite, 1);
}

QP_INLINE void merge_surveys_thread(const fit_arguments *a, int64_t counter) {
    int64_t *counters = (int64_t *)a->surveys + counter;
    for (int copy = 1; copy < SURVEY_COPIES; copy++)
        counters[0] += counters[copy * SURVEY_COUNTS];
}

QP_INLINE void fit_group(const fit_arguments *a, int64_t thread, fit_groups *groups) {
    const qp_quantize_job *job = &a->job;
    int64_t group = job->first_group + thread, first = qp_group_start(&job->groups, group);
    int length = (int)(qp_group_start(&job->groups, group + 1) - first);
    vfloat factor;
    if (!load_group(job, first, length, groups, &factor)) {
        note_bits(&a->outcome->failed, 1);
        return;
    }
    fit_result fit = fit_short_lanes(job, group, factor, groups);
    code_rule rule = code_rule_of(job, groups, &fit);
    for (int done = 0; done < length; done += WORD_BITS) {
        int32_t codes[WORD_BITS];
        QP_UNROLL
        for (int i = 0; i < WORD_BITS; i++)
            codes[i] = done + i < length ? code_by(rule, groups->values[done + i]) : 0;
        store_codes(job->codes, first + done, (int)qp_min(length - done, WORD_BITS), codes);
    }
    if (job->grid) {
        a->scale_codes[thread] = (uint8_t)scale_code_of(groups, &fit);
        a->bias_codes[thread] = (uint8_t)bias_code_of(job, &fit);
    }
    record_short_lanes(job, group, 1, groups, &fit);
}

QP_INLINE void fit_small_thread(const fit_arguments *a, int64_t thread) {
    FIT_GROUPS(groups, SMALL_GROUP);
    fit_group(a, thread, &groups);
}

QP_INLINE void fit_short_thread(const fit_arguments *a, int64_t thread) {
    FIT_GROUPS(groups, QP_SHORT_GROUP);
    fit_group(a, thread, &groups);
}

/* ---- Long groups, in the order of their launches ---- */

typedef struct {
    long_group *group;
    int64_t first, end;
} long_tile;

/* It is empty past the end of its group, and if that cannot be encoded. */
QP_INLINE long_tile tile_of(const fit_arguments *a, int64_t thread) {
    long_group *group = a->groups + thread / a->tiles;
    int64_t first = group->first + thread % a->tiles * LONG_TILE;
    int64_t end = qp_min(first + LONG_TILE, group->first + group->length);
    return (long_tile){group, first, group->not_finite ? first : end};
}

/* Up to a word's worth of a tile. Returns how many. */
QP_INLINE int load_run(const fit_arguments *a, long_tile tile, int64_t first, float *values) {
    int count = (int)qp_min(WORD_BITS, tile.end - first);
    load_floats(&a->job, qp_job_values_at(&a->job, first), count, (int)tile.group->exponent,
                values);
    return count;
}

QP_INLINE void start_long_thread(const fit_arguments *a, int64_t thread) {
    long_group_start(&a->job, a->first_long + thread, a->groups + thread);
}

QP_INLINE void long_exponent_thread(const fit_arguments *a, int64_t thread) {
    long_tile tile = tile_of(a, thread);
    if (tile.first < tile.end)
        total_max(&tile.group->exponent,
                  float64_exponent((const double *)qp_job_values_at(&a->job, tile.first),
                                   (int)(tile.end - tile.first), a->job.offset));
}

QP_INLINE void long_range_thread(const fit_arguments *a, int64_t thread) {
    long_tile tile = tile_of(a, thread);
    value_range range = range_start();
    float values[WORD_BITS];
    for (int64_t at = tile.first; at < tile.end; at += WORD_BITS)
        range_add_run(&range, values, load_run(a, tile, at, values));
    merge_range(tile.group, &range);
}

QP_INLINE void long_factor_thread(const fit_arguments *a, int64_t thread) {
    fit_groups lanes = {0};
    set_long_ranges(a->groups + thread, 1, &lanes);
}

QP_INLINE void long_bins_thread(const fit_arguments *a, int64_t thread) {
    long_tile tile = tile_of(a, thread);
    uint16_t bins[BINS + 1] = {0};
    float values[WORD_BITS];
    int32_t places[WORD_BITS];
    for (int64_t at = tile.first; at < tile.end; at += WORD_BITS)
        bin_run(tile.group, values, load_run(a, tile, at, values), places, bins);
    merge_bins(tile.group, bins);
}

QP_INLINE void fit_long_thread(const fit_arguments *a, int64_t thread) {
    long_group *group = a->groups + thread;
    note_bits(&a->outcome->failed, group->not_finite);
    if (group->not_finite)
        return;
    FIT_GROUPS(lanes, BINS);
    set_long_ranges(group, 1, &lanes);
    fit_long_lanes(&a->job, a->first_long + thread, group, 1, &lanes);
}

QP_INLINE void encode_long_thread(const fit_arguments *a, int64_t thread) {
    long_tile tile = tile_of(a, thread);
    tile_sums sums = {0};
    float values[WORD_BITS];
    int32_t codes[WORD_BITS] = {0};
    for (int64_t at = tile.first; at < tile.end; at += WORD_BITS) {
        int count = load_run(a, tile, at, values);
        encode_run(&a->job, tile.group, values, count, codes, &sums);
        store_codes(a->job.codes, at, count, codes);
    }
    merge_sums(tile.group, &sums);
}

QP_INLINE void record_long_thread(const fit_arguments *a, int64_t thread) {
    a->job.errors[a->first_long + thread - a->job.first_group] =
        long_group_error(a->groups + thread);
}

/* ---- The errors, which a failed run lacks ---- */

QP_INLINE void sum_rows_thread(const fit_arguments *a, int64_t row) {
    if (!a->outcome->failed)
        a->rows[row] = sum_row(&a->job, row, &a->before);
}

/* One thread adds them all, since their order counts. */
QP_INLINE void tally_rows_thread(const fit_arguments *a, int64_t thread) {
    qp_error_tally tally = a->before;
    for (int64_t row = thread, rows = a->outcome->failed ? 0 : rows_in_run(&a->job); row < rows;
         row++)
        tally_row(&a->job, row, a->rows[row], &tally);
    a->outcome->tally = tally;
}

#endif
