/* Folds values into bins by key. Each thread has a table of its own, and they are merged last. */
#include "cpu/words.h"

enum {
    TALLY_TASK_ELEMENTS = 1 << 17,
    COUNT_TASK_ELEMENTS = 1 << 19,
    TERM_WORDS = 16,
    LOW_BITS = 3
};
_Static_assert((int)TERM_WORDS <= MOST_ONES_STEPS, "a partial count would overflow");

typedef struct {
    const qp_tally_job *job;
    size_t size; /* of a bin */
    int64_t share;
    char *first_table, *other_tables;
} tally_plan;

/* Term t of a word marks the elements that have all the planes in t set. */
QP_INLINE void spell_terms(number n, word valid, word *terms, int bits) {
    terms[0] = valid;
#pragma GCC unroll 4
    for (int p = 0; p < bits; p++) {
        word plane = get(n, p);
        int known = 1 << p;
#pragma GCC unroll 8
        for (int t = 0; t < known; t++)
            terms[t + known] = terms[t] & plane;
    }
}

/* The counts for a code's low planes stay in registers, for one term of its high planes. */
QP_INLINE void count_words(number keys, int64_t count, word *counts, int low_bits) {
    number high = {keys.base + low_bits * keys.stride, keys.stride, keys.bits - low_bits, false};
    int words = (int)qp_divide_up(count, WORD_BITS), low_terms = 1 << low_bits;
    word high_terms[TERM_WORDS][1 << (8 - LOW_BITS)];
    for (int w = 0; w < words; w++) {
        int64_t left = count - w * WORD_BITS;
        spell_terms(word_at(high, w), left < WORD_BITS ? first_of_word(left) : ALL_BITS,
                    high_terms[w], high.bits);
    }
    for (int h = 0; h < 1 << high.bits; h++, counts += low_terms) {
        word partial[1 << LOW_BITS] = {0}, terms[1 << LOW_BITS];
        for (int w = 0; w < words; w++) {
            spell_terms(word_at(keys, w), high_terms[w][h], terms, low_bits);
            if (h)
                partial[0] = vword_add_ones(partial[0], terms[0]);
#pragma GCC unroll 8
            for (int t = 1; t < low_terms; t++)
                partial[t] = vword_add_ones(partial[t], terms[t]);
        }
#pragma GCC unroll 8
        for (int t = 0; t < low_terms; t++)
            counts[t] += vword_widen_ones(partial[t]);
    }
}

static void count_in_planes(const tally_plan *plan, int64_t begin, int64_t end, void *table) {
    qp_planes keys = plan->job->keys;
    int bits = keys.type.bits;
    word counts[1 << POPCOUNT_HISTOGRAM_BITS], staged[8 * TERM_WORDS];
    memset(counts, 0, sizeof(word) << bits);
    for (int64_t first = begin; first < end; first += TERM_WORDS * WORD_BITS) {
        int64_t count = qp_min(TERM_WORDS * WORD_BITS, end - first);
        prefetch_planes(qp_planes_from(keys, first + 2 * TERM_WORDS * WORD_BITS), count);
        number words =
            aligned_words(qp_planes_from(keys, first), (int)qp_divide_up(count, WORD_BITS), staged);
        switch (bits) {
        case 1: count_words(words, count, counts, 1); break;
        case 2: count_words(words, count, counts, 2); break;
        default: count_words(words, count, counts, LOW_BITS);
        }
    }
    /* Taking out the codes that have a further plane set leaves those that equal the term. */
    uint64_t totals[1 << POPCOUNT_HISTOGRAM_BITS] = {end - begin};
    for (int t = 1; t < 1 << bits; t++)
        totals[t] = vword_sum(counts[t]);
    for (int plane = 1; plane < 1 << bits; plane *= 2)
        for (int t = 0; t < 1 << bits; t++)
            totals[t] -= t & plane ? 0 : totals[t | plane];
    for (int64_t bin = 0; bin < qp_min(plan->job->bins, 1 << bits); bin++)
        store_element(table, bin, plan->size, totals[bin ^ key_flips(keys.type, false)]);
}

QP_INLINE int64_t load_bin(const void *table, int64_t bin, size_t size) {
    return size == 4 ? (int32_t)load_element(table, bin, size)
                     : (int64_t)load_element(table, bin, size);
}

QP_INLINE void fold_into(void *table, int64_t bin, size_t size, int64_t value,
                         qp_reduction reduction) {
    int64_t old = load_bin(table, bin, size);
    store_element(table, bin, size,
                  reduction == QP_SUM
                      ? (uint64_t)old + (uint64_t)value
                      : (uint64_t)(reduction == QP_MIN ? qp_min(old, value) : qp_max(old, value)));
}

QP_INLINE void tally_lanes(const qp_tally_job *job, const void *keys, const void *values, int count,
                           void *table, size_t size, size_t key_size) {
    uint64_t flips = key_flips(job->keys.type, false);
    qp_reduction reduction = job->reduction;
    if (!job->values.type.bits)
#pragma GCC unroll 4
        for (int i = 0; i < count; i++)
            fold_into(table, (int64_t)(load_element(keys, i, key_size) ^ flips), size, 1, QP_SUM);
    else if (reduction == QP_SUM)
#pragma GCC unroll 4
        for (int i = 0; i < count; i++)
            fold_into(table, (int64_t)(load_element(keys, i, key_size) ^ flips), size,
                      load_bin(values, i, size), QP_SUM);
    else
        for (int i = 0; i < count; i++)
            fold_into(table, (int64_t)(load_element(keys, i, key_size) ^ flips), size,
                      load_bin(values, i, size), reduction);
}

static void tally_task(void *context, int64_t begin, int64_t end) {
    const tally_plan *plan = context;
    const qp_tally_job *job = plan->job;
    void *table = begin ? plan->other_tables + (begin / plan->share - 1) * job->bins * plan->size
                        : plan->first_table;
    if (job->initial == 0)
        memset(table, 0, job->bins * plan->size);
    for (int64_t bin = 0; job->initial && bin < job->bins; bin++)
        store_element(table, bin, plan->size, job->initial);
    if (!job->values.type.bits && job->keys.type.bits <= POPCOUNT_HISTOGRAM_BITS) {
        count_in_planes(plan, begin, end, table);
        return;
    }
    CACHE_ALIGNED uint64_t keys[LANE_TILE], values[LANE_TILE];
    qp_planes codes = job->keys;
    codes.type.is_signed = false;
    size_t key_size = lane_size(codes.type.bits);
    for (int64_t first = begin; first < end; first += LANE_TILE) {
        int count = (int)qp_min(LANE_TILE, end - first);
        cpu_unpack_tile(qp_planes_from(codes, first), count, key_size, keys);
        if (job->values.type.bits)
            cpu_unpack_tile(qp_planes_from(job->values, first), count, plan->size, values);
        if (plan->size == 4) {
            WITH_CONSTANT_SIZE(key_size, tally_lanes, job, keys, values, count, table, 4)
        } else {
            WITH_CONSTANT_SIZE(key_size, tally_lanes, job, keys, values, count, table, 8)
        }
    }
}

qp_status cpu_tally_bins(const qp_tally_job *job, size_t size, void *bins, qp_error *error) {
    int64_t least = job->keys.type.bits <= 4 ? COUNT_TASK_ELEMENTS : TALLY_TASK_ELEMENTS;
    int64_t tables = qp_min(qp_thread_count(), job->count / qp_max(least, 2 * job->bins));
    tally_plan plan = {job, size, qp_round_up(qp_divide_up(job->count, qp_max(tables, 1)), TILE),
                       bins, NULL};
    int64_t others = qp_divide_up(job->count, plan.share) - 1;
    QP_SCOPED(qp_drop_memory) char *memory = others ? qp_allocate(others * job->bins * size) : NULL;
    if (others && !memory)
        return QP_FAIL_MEMORY(error);
    plan.other_tables = memory;
    qp_parallel_for(job->count, plan.share, tally_task, &plan);
    for (int64_t t = 0; t < others; t++)
        for (int64_t bin = 0; bin < job->bins; bin++)
            fold_into(bins, bin, size, load_bin(memory, t * job->bins + bin, size), job->reduction);
    return QP_OK;
}

static qp_status rows_task(void *context, int64_t begin, int64_t end, qp_error *error) {
    const qp_tally_job *job = context;
    size_t size = job->out.type.bits < 32 ? 4 : 8;
    QP_SCOPED(qp_drop_memory) void *bins = qp_allocate(job->bins * size);
    if (!bins)
        return QP_FAIL_MEMORY(error);
    for (int64_t i = begin; i < end; i++) {
        qp_tally_job row = *job;
        row.keys = qp_planes_from(job->keys, i * job->count);
        row.values = qp_planes_from(job->values, i * job->count);
        QP_TRY(cpu_tally_bins(&row, size, bins, error));
        cpu_pack(bins, size == 4 ? QP_INT32 : QP_INT64, job->bins,
                 qp_planes_from(job->out, i * job->bins));
    }
    return QP_OK;
}

qp_status cpu_tally(const qp_tally_job *job, qp_error *error) {
    int64_t rows = qp_max(job->rows, 1),
            least = qp_divide_up(TALLY_TASK_ELEMENTS, job->count + job->bins);
    return qp_parallel_try(rows, long_run(rows, least), rows_task, (void *)job, error);
}
