/* Reduces runs of elements: sums by counting each plane's ones, and extremes by narrowing a mask of
 * candidates from the top plane down. */
#include "cpu/fold.h"

enum {
    /* In bits of all the planes. */
    REDUCE_TASK_WORK = 1 << 21,
    ROW_OVERHEAD = 1024,
    RESULT_TILE = 1024,
    /* Fewer elements are read one by one. */
    SHORTEST_UNPACKED = 4,
    GROUP_WORDS = 4
};

static partial sum_run(qp_planes in, int64_t count) {
    qp_wide sum = 0;
    for (int p = in.type.bits - 1; p >= 0; p--) {
        int64_t ones = count_ones_in(plane_at(in, p), in.offset, count);
        sum = 2 * sum + (in.type.is_signed && p == in.type.bits - 1 ? -ones : ones);
    }
    return (partial){sum, 0};
}

static partial multiply_run(const qp_fold_job *job, qp_planes in, int64_t count) {
    qp_wide product = 1;
    if (count < SHORTEST_UNPACKED) {
        for (int64_t i = 0; i < count; i++)
            product = times(job, product, value_of_code(load_code(in, i), in.type));
        return (partial){product, 0};
    }
    CACHE_ALIGNED uint64_t lanes[RESULT_TILE];
    bool is_narrow = !job->clamps && job->out.type.bits <= 64;
    for (int64_t first = 0; first < count && product; first += RESULT_TILE) {
        int length = (int)qp_min(RESULT_TILE, count - first);
        cpu_unpack_tile(qp_planes_from(in, first), length, sizeof lanes[0], lanes);
        uint64_t low = (uint64_t)product;
        for (int i = 0; is_narrow && i < length && low; i++)
            low *= lanes[i];
        product = is_narrow ? low : product;
        for (int i = 0; !is_narrow && i < length && product; i++)
            product = times(job, product, widen(lanes[i], in.type.is_signed));
    }
    return (partial){product, 0};
}

/* These two find the greatest of the codes XOR `flips`. */
static partial best_of_few(qp_planes in, int64_t count, uint64_t flips) {
    QP_ASSUME(in.type.bits > 0 && in.type.bits <= QP_MAX_BITS);
    uint64_t candidates = first_bits(count), key = 0;
    for (int p = in.type.bits - 1; p >= 0; p--) {
        uint64_t ones = candidates & (load_bits(plane_at(in, p), in.offset) ^ -(flips >> p & 1));
        candidates = ones ? ones : candidates;
        key = 2 * key + (ones != 0);
    }
    return (partial){value_of_code(key ^ flips, in.type), __builtin_clzll(candidates)};
}

/* The words of one plane, from the start of a byte. */
typedef struct {
    vword at[GROUP_WORDS];
} word_group;

#define EACH_WORD _Pragma("GCC unroll 4") for (int w = 0; w < GROUP_WORDS; w++)

QP_INLINE bool group_any(word_group group) {
    vword any = {0};
    EACH_WORD any |= group.at[w];
    return vword_any(any);
}

/* Most groups hold nothing better than the best so far, which one comparison shows. */
static partial best_of_many(qp_planes in, int64_t count, uint64_t flips, bool wants_index) {
    int bits = in.type.bits;
    uint64_t key = 0, highest = UINT64_MAX >> (64 - bits);
    int64_t lead = in.offset & 7, index = 0;
    for (int64_t at = -lead; at < count && key != highest; at += GROUP_WORDS * WORD_BITS) {
        const uint8_t *words[GROUP_WORDS];
        word_group candidates;
        EACH_WORD {
            /* A word past the end reads the first again. */
            int64_t first = at + w * WORD_BITS;
            words[w] = in.base + ((in.offset + (first < count ? first : at)) >> 3);
            candidates.at[w] = at > 0 ? (vword){0} : ~first_of_word(w ? 0 : lead);
        }
        for (int p = 0; at > 0 && p < bits; p++) {
            vword flip = (vword){0} - (flips >> p & 1), lacks = (vword){0} - (~key >> p & 1);
            EACH_WORD {
                vword plane = (vword)vbyte_load(words[w] + p * in.stride) ^ flip;
                candidates.at[w] =
                    (plane & candidates.at[w]) | (lacks & (plane | candidates.at[w]));
            }
        }
        if (count - at < GROUP_WORDS * WORD_BITS) {
            EACH_WORD candidates.at[w] &= first_of_word(qp_max(count - at - w * WORD_BITS, 0));
        }
        if (!group_any(candidates))
            continue;
        key = 0;
        for (int p = bits - 1; p >= 0; p--) {
            vword flip = (vword){0} - (flips >> p & 1);
            word_group ones;
            EACH_WORD ones.at[w] =
                candidates.at[w] & ((vword)vbyte_load(words[w] + p * in.stride) ^ flip);
            bool any = group_any(ones);
            candidates = any ? ones : candidates;
            key = 2 * key + any;
        }
        for (int w = GROUP_WORDS - 1; wants_index && w >= 0; w--)
            if (vword_any(candidates.at[w]))
                index = at + w * WORD_BITS + first_set(candidates.at[w]);
    }
    return (partial){value_of_code(key ^ flips, in.type), index};
}

static partial reduce_run(const qp_fold_job *job, row_range run) {
    qp_planes in = qp_planes_from(job->in, run.first);
    if (job->reduction == QP_SUM)
        return sum_run(in, run.count);
    if (job->reduction == QP_PRODUCT)
        return multiply_run(job, in, run.count);
    uint64_t flips = key_flips(in.type, job->reduction == QP_MIN);
    /* With so few codes, the best possible one tends to come early. */
    if (run.count <= 64 || in.type.bits <= 2) {
        partial first = best_of_few(in, run.count, flips);
        if (run.count <= 64 ||
            first.value == value_of_code(~flips & ((1 << in.type.bits) - 1), in.type))
            return first;
    }
    return best_of_many(in, run.count, flips, job->indices.type.bits);
}

typedef struct {
    const qp_fold_job *job;
    int64_t first, piece;
    partial *out;
} pieces;

static void piece_task(void *context, int64_t begin, int64_t end) {
    const pieces *all = context;
    partial result = reduce_run(all->job, (row_range){all->first + begin, end - begin});
    all->out[begin / all->piece] = (partial){result.value, begin + result.index};
}

void cpu_reduce_pieces(const qp_fold_job *job, row_range run, int64_t piece, partial *out) {
    qp_parallel_for(run.count, piece, piece_task, &(pieces){job, run.first, piece, out});
}

/* The pieces do not depend on the thread count, though no result would. */
static partial reduce_line(const qp_fold_job *job, row_range line) {
    if (line.count * job->in.type.bits < 2 * REDUCE_TASK_WORK)
        return reduce_run(job, line);
    int64_t piece = qp_max(REDUCE_TASK_WORK / job->in.type.bits, line.count / MOST_PIECES + 1);
    piece = qp_round_up(piece, TILE);
    partial parts[MOST_PIECES];
    cpu_reduce_pieces(job, line, piece, parts);
    for (int i = 1; i * piece < line.count; i++)
        parts[0] = combine(job, parts[0], parts[i]);
    return parts[0];
}

static void rows_task(void *context, int64_t begin, int64_t end) {
    const qp_fold_job *job = context;
    CACHE_ALIGNED uint64_t low[RESULT_TILE], high[RESULT_TILE], indices[RESULT_TILE];
    for (int64_t first = begin; first < end; first += RESULT_TILE) {
        int count = (int)qp_min(RESULT_TILE, end - first);
        for (int i = 0; i < count; i++) {
            partial result = reduce_line(job, rows_of(job, first + i));
            low[i] = (uint64_t)result.value;
            high[i] = (uint64_t)(result.value >> 64);
            indices[i] = result.index;
        }
        pack_halves(low, high, count, qp_planes_from(job->out, first));
        cpu_pack_tile(indices, sizeof indices[0], count, qp_planes_from(job->indices, first));
    }
}

qp_status cpu_fold(const qp_fold_job *job, qp_error *error) {
    (void)error;
    if (job->lines.inner > 1) {
        cpu_fold_columns(job);
    } else if (job->cumulative) {
        cpu_scan_rows(job);
    } else {
        int64_t rows = result_rows(job), length = job->lines.length / qp_max(job->segments, 1);
        int64_t least = qp_divide_up(REDUCE_TASK_WORK, (length + ROW_OVERHEAD) * job->in.type.bits);
        /* Up to eight rows make one task, and then each is split between the threads. */
        qp_parallel_for(rows, qp_round_up(long_run(rows, least), 8), rows_task, (void *)job);
    }
    return QP_OK;
}

qp_status cpu_measure(qp_planes codes, int64_t count, qp_bounds *out, qp_error *error) {
    (void)error;
    row_range all = {0, count};
    out->low = reduce_line(&(qp_fold_job){.reduction = QP_MIN, .in = codes}, all).value;
    out->high = reduce_line(&(qp_fold_job){.reduction = QP_MAX, .in = codes}, all).value;
    return QP_OK;
}
