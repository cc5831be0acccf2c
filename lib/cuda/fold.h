/* A long line is cut into chunks, whose results combine in order over several launches. */
#ifndef QP_CUDA_FOLD_H
#define QP_CUDA_FOLD_H

#include "cuda/words.h"

#include "kernels/fold.h"

enum { FOLD_CHUNK = 1024, MERGED_AT_ONCE = 32 };

typedef struct {
    qp_fold_job job;
    int64_t lines, chunks;    /* of each line */
    partial *partials, *next; /* [chunks, lines], or NULL for one chunk */
    int64_t reach;            /* the chunks that each partial result covers so far */
    int shift;                /* the first plane to write, or -1 for the indices */
} fold_arguments;

/* Some elements of a line, `step` apart. */
typedef struct {
    int64_t first, step, count, index;
    int64_t word_step; /* a sum of neighbours takes only the words this many elements apart */
} stretch;

QP_INLINE stretch chunk_of(const fold_arguments *a, int64_t line, int64_t chunk) {
    int64_t inner = a->job.lines.inner, start = chunk * FOLD_CHUNK;
    row_range rows = rows_of(&a->job, line / inner);
    return (stretch){(rows.first + start) * inner + line % inner, inner,
                     a->chunks == 1 ? rows.count : qp_min(FOLD_CHUNK, rows.count - start), start,
                     WORD_BITS};
}

/* Narrows the candidates from the top plane down. */
QP_INLINE partial best_of_word(qp_planes in, int64_t first, int64_t count, bool wants_least) {
    uint64_t flips = key_flips(in.type, wants_least), key = 0;
    uint32_t candidates = first_bits(count);
    for (int p = in.type.bits - 1; p >= 0; p--) {
        uint32_t ones = candidates & (load_bits(in, p, first) ^ (0U - (uint32_t)(flips >> p & 1)));
        candidates = ones ? ones : candidates;
        key = 2 * key + (ones != 0);
    }
    return (partial){value_of_code(key ^ flips, in.type), WORD_BITS - qp_bit_length(candidates)};
}

QP_INLINE partial reduce_stretch(const qp_fold_job *job, stretch s) {
    partial result = identity(job);
    result.index = s.index;
    qp_planes in = job->in;
    if (s.step == 1 && job->reduction == QP_SUM) {
        for (int p = in.type.bits - 1; p >= 0; p--) {
            int64_t ones = count_ones_by(in, p, s.first, s.count, s.word_step);
            result.value =
                2 * result.value + (in.type.is_signed && p == in.type.bits - 1 ? -ones : ones);
        }
        return result;
    }
    bool by_words = s.step == 1 && job->reduction != QP_PRODUCT;
    for (int64_t i = 0; i < s.count; i += by_words ? WORD_BITS : 1) {
        partial next = by_words
                           ? best_of_word(in, s.first + i, s.count - i, job->reduction == QP_MIN)
                           : (partial){load_value(in, s.first + i * s.step), 0};
        next.index += s.index + i;
        result = combine(job, result, next);
    }
    return result;
}

QP_INLINE void fold_chunks_thread(const fold_arguments *a, int64_t thread) {
    /* A sum has no order, so neighbouring threads can read neighbouring words. */
    if (a->job.reduction == QP_SUM && !a->job.cumulative && a->job.lines.inner == 1) {
        int64_t line = thread / a->chunks, chunk = thread % a->chunks, skipped = chunk * WORD_BITS;
        int64_t length = a->job.lines.length;
        stretch spread = {line * length + skipped, 1, length - skipped, 0, a->chunks * WORD_BITS};
        a->partials[chunk * a->lines + line] = reduce_stretch(&a->job, spread);
        return;
    }
    a->partials[thread] =
        reduce_stretch(&a->job, chunk_of(a, thread % a->lines, thread / a->lines));
}

QP_INLINE void merge_chunks_thread(const fold_arguments *a, int64_t thread) {
    int64_t first = thread / a->lines * MERGED_AT_ONCE * a->reach;
    partial *line = a->partials + thread % a->lines, result = line[first * a->lines];
    for (int64_t i = first + a->reach; i < qp_min(first + MERGED_AT_ONCE * a->reach, a->chunks);
         i += a->reach)
        result = combine(&a->job, result, line[i * a->lines]);
    line[first * a->lines] = result;
}

QP_INLINE uint64_t reduced_element(const fold_arguments *a, int64_t line) {
    partial result =
        a->partials ? a->partials[line] : reduce_stretch(&a->job, chunk_of(a, line, 0));
    return a->shift < 0 ? (uint64_t)result.index : (uint64_t)(result.value >> a->shift);
}

/* One round of a running total of the chunks, which doubles the reach. */
QP_INLINE void spread_chunks_thread(const fold_arguments *a, int64_t thread) {
    int64_t earlier = thread - a->reach * a->lines;
    a->next[thread] = earlier < 0 ? a->partials[thread]
                                  : combine(&a->job, a->partials[earlier], a->partials[thread]);
}

QP_INLINE void scan_thread(const fold_arguments *a, int64_t thread) {
    stretch s = chunk_of(a, thread % a->lines, thread / a->lines);
    partial so_far = thread < a->lines ? identity(&a->job) : a->partials[thread - a->lines];
    for (int64_t i = 0, at = s.first; i < s.count; i++, at += s.step) {
        so_far = combine(&a->job, so_far, (partial){load_value(a->job.in, at), 0});
        store_code(a->job.out, at, so_far.value);
    }
}

#endif
