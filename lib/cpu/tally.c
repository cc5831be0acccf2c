/* Folds values into bins by key. Each thread has a table of its own, and they are merged last. */
#include "cpu/words.h"

enum { TALLY_TASK_ELEMENTS = 1 << 17, COUNT_TASK_ELEMENTS = 1 << 19, TERM_WORDS = 16 };

typedef struct {
    const qp_tally_job *job;
    size_t size; /* of a bin */
    int64_t share;
    char *tables;
} tally_plan;

/* Term t of a word marks the elements whose planes spell t. */
QP_INLINE void spell_terms(number n, word valid, word *terms, int bits) {
    terms[0] = valid;
#pragma GCC unroll 4
    for (int p = 0; p < bits; p++) {
        word plane = get(n, p);
#pragma GCC unroll 8
        for (int t = 0; t < 1 << p; t++) {
            terms[t + (1 << p)] = terms[t] & plane;
            terms[t] &= ~plane;
        }
    }
}

/* The counts of a code's low planes stay in registers, for one value of its high planes. */
QP_INLINE void count_words(number keys, int64_t count, word *counts, int low_bits) {
    number high = {keys.base + low_bits * keys.stride, keys.stride, keys.bits - low_bits, false};
    int words = (int)qp_divide_up(count, WORD_BITS);
    word high_terms[TERM_WORDS][16];
    for (int w = 0; w < words; w++) {
        int64_t left = count - w * WORD_BITS;
        spell_terms(word_at(high, w), left < WORD_BITS ? first_of_word(left) : ALL_BITS,
                    high_terms[w], high.bits);
    }
    for (int h = 0; h < 1 << high.bits; h++, counts += 1 << low_bits) {
        word sums[16], terms[16];
        memcpy(sums, counts, sizeof(word) << low_bits);
        for (int w = 0; w < words; w++) {
            spell_terms(word_at(keys, w), high_terms[w][h], terms, low_bits);
#pragma GCC unroll 16
            for (int t = 0; t < 1 << low_bits; t++)
                sums[t] += vword_popcount(terms[t]);
        }
        memcpy(counts, sums, sizeof(word) << low_bits);
    }
}

static void count_in_planes(const tally_plan *plan, int64_t begin, int64_t end, void *table) {
    qp_planes keys = plan->job->keys;
    int bits = keys.type.bits;
    word counts[1 << POPCOUNT_HISTOGRAM_BITS], staged[8 * TERM_WORDS];
    memset(counts, 0, sizeof(word) << bits);
    for (int64_t first = begin; first < end; first += TERM_WORDS * WORD_BITS) {
        int64_t count = qp_min(TERM_WORDS * WORD_BITS, end - first);
        number words =
            aligned_words(qp_planes_from(keys, first), (int)qp_divide_up(count, WORD_BITS), staged);
        switch (bits) {
        case 1: count_words(words, count, counts, 1); break;
        case 2: count_words(words, count, counts, 2); break;
        case 3: count_words(words, count, counts, 3); break;
        default: count_words(words, count, counts, 4);
        }
    }
    for (int64_t bin = 0; bin < qp_min(plan->job->bins, 1 << bits); bin++)
        store_element(table, bin, plan->size, vword_sum(counts[bin ^ key_flips(keys.type, false)]));
}

QP_INLINE int64_t load_bin(const void *table, int64_t bin, size_t size) {
    return size == 4 ? (int32_t)load_element(table, bin, size)
                     : (int64_t)load_element(table, bin, size);
}

QP_INLINE void fold_into(void *table, int64_t bin, size_t size, int64_t value,
                         qp_reduction reduction) {
    int64_t old = load_bin(table, bin, size);
    store_element(table, bin, size,
                  reduction == QP_SUM   ? old + value
                  : reduction == QP_MIN ? qp_min(old, value)
                                        : qp_max(old, value));
}

QP_INLINE void tally_lanes(const qp_tally_job *job, const uint64_t *keys, const int64_t *values,
                           int count, void *table, size_t size) {
    uint64_t lift = key_flips(job->keys.type, false);
    qp_reduction reduction = job->reduction;
    if (!job->values.type.bits)
        for (int i = 0; i < count; i++)
            fold_into(table, (int64_t)(keys[i] + lift), size, 1, QP_SUM);
    else
        for (int i = 0; i < count; i++)
            fold_into(table, (int64_t)(keys[i] + lift), size, values[i], reduction);
}

static void tally_task(void *context, int64_t begin, int64_t end) {
    const tally_plan *plan = context;
    const qp_tally_job *job = plan->job;
    void *table = plan->tables + begin / plan->share * job->bins * plan->size;
    if (job->initial == 0)
        memset(table, 0, job->bins * plan->size);
    for (int64_t bin = 0; job->initial && bin < job->bins; bin++)
        store_element(table, bin, plan->size, job->initial);
    if (!job->values.type.bits && job->keys.type.bits <= POPCOUNT_HISTOGRAM_BITS) {
        count_in_planes(plan, begin, end, table);
        return;
    }
    CACHE_ALIGNED uint64_t keys[LANE_TILE];
    CACHE_ALIGNED int64_t values[LANE_TILE];
    for (int64_t first = begin; first < end; first += LANE_TILE) {
        int count = (int)qp_min(LANE_TILE, end - first);
        cpu_unpack_tile(qp_planes_from(job->keys, first), count, sizeof keys[0], keys);
        if (job->values.type.bits)
            cpu_unpack_tile(qp_planes_from(job->values, first), count, sizeof values[0], values);
        if (plan->size == 4)
            tally_lanes(job, keys, values, count, table, 4);
        else
            tally_lanes(job, keys, values, count, table, 8);
    }
}

qp_status cpu_tally(const qp_tally_job *job, qp_error *error) {
    int64_t least = job->keys.type.bits <= 4 ? COUNT_TASK_ELEMENTS : TALLY_TASK_ELEMENTS;
    int64_t tables = qp_min(qp_thread_count(), job->count / qp_max(least, 2 * job->bins));
    tally_plan plan = {job, job->out.type.bits < 32 ? 4 : 8,
                       qp_round_up(qp_divide_up(job->count, qp_max(tables, 1)), TILE), NULL};
    tables = qp_divide_up(job->count, plan.share);
    QP_SCOPED(qp_drop_memory) char *memory = qp_allocate(tables * job->bins * plan.size);
    if (!(plan.tables = memory))
        return QP_FAIL_MEMORY(error);
    qp_parallel_for(job->count, plan.share, tally_task, &plan);
    for (int64_t t = 1; t < tables; t++)
        for (int64_t bin = 0; bin < job->bins; bin++)
            fold_into(memory, bin, plan.size, load_bin(memory, t * job->bins + bin, plan.size),
                      job->reduction);
    cpu_pack(memory, plan.size == 4 ? QP_INT32 : QP_INT64, job->bins, job->out);
    return QP_OK;
}
