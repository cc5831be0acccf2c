/* Orders runs of elements lexicographically. The first elements of each make a 64-bit key, which
 * spreads them over buckets and settles most comparisons. */
#include "cpu/bit_runs.h"
#include "kernels/vector_bits.h"

enum { MOST_BUCKET_BITS = 20, LONGEST_INSERTION = 12 };

typedef struct {
    uint64_t key;
    int64_t index;
} slice;

typedef struct {
    qp_planes in;
    int64_t inner;
    int keyed;         /* the elements in a key */
    bit_picker places; /* of their lowest bits */
} slices;

static uint64_t key_of(const slices *all, int64_t index) {
    qp_code_type type = all->in.type;
    uint64_t key = 0, flips = key_flips(type, false);
    for (int p = 0; p < type.bits; p++) {
        uint64_t bits = load_bits(plane_at(all->in, p), all->in.offset + index * all->inner);
        key |= place_bits(&all->places, (bits ^ -(flips >> p & 1)) >> (64 - all->keyed)) << p;
    }
    return key;
}

static int compare(const void *left, const void *right, void *context) {
    const slice *a = left, *b = right;
    const slices *all = context;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    qp_planes x = qp_planes_from(all->in, a->index * all->inner);
    qp_planes y = qp_planes_from(all->in, b->index * all->inner);
    for (int64_t at = all->keyed; at < all->inner; at += WORD_BITS) {
        vword differences = {0};
        for (int p = 0; p < x.type.bits; p++)
            differences |=
                load_word(plane_at(x, p), x.offset + at) ^ load_word(plane_at(y, p), y.offset + at);
        differences &= first_of_word(all->inner - at);
        if (vword_any(differences)) {
            uint64_t flips = key_flips(x.type, false);
            at += first_set(differences);
            return (load_code(x, at) ^ flips) < (load_code(y, at) ^ flips) ? -1 : 1;
        }
    }
    return (a->index > b->index) - (a->index < b->index);
}

static void sort_bucket(slice *bucket, int64_t count, slices *all) {
    int64_t in_order = 1;
    while (in_order < count && compare(&bucket[in_order - 1], &bucket[in_order], all) < 0)
        in_order++;
    if (count - in_order > LONGEST_INSERTION) {
        qsort_r(bucket, count, sizeof *bucket, compare, all);
        return;
    }
    for (; in_order < count; in_order++) {
        slice next = bucket[in_order];
        int64_t at = in_order;
        for (; at && compare(&next, &bucket[at - 1], all) < 0; at--)
            bucket[at] = bucket[at - 1];
        bucket[at] = next;
    }
}

qp_status cpu_sort_slices(const qp_sort_job *job, qp_error *error) {
    int bits = job->in.type.bits;
    int64_t length = job->lines.length;
    slices all = {.in = job->in, .inner = job->lines.inner};
    all.keyed = (int)qp_min(64 / bits, all.inner);
    uint64_t lowest_bits = 0;
    for (int i = 1; i <= all.keyed; i++)
        lowest_bits |= UINT64_C(1) << (64 - i * bits);
    all.places = picker_of(lowest_bits);
    int shift = 64 - (int)qp_min(qp_bit_length(length), MOST_BUCKET_BITS);
    int64_t buckets = INT64_C(1) << (64 - shift);
    QP_SCOPED(qp_drop_memory) uint64_t *keys = qp_allocate(length * sizeof *keys);
    QP_SCOPED(qp_drop_memory) slice *sorted = qp_allocate(length * sizeof *sorted);
    QP_SCOPED(qp_drop_memory) int64_t *ends = calloc(buckets + 1, sizeof *ends);
    if (!keys || !sorted || !ends)
        return QP_FAIL_MEMORY(error);
    for (int64_t i = 0; i < length; i++) {
        keys[i] = key_of(&all, i);
        ends[(keys[i] >> shift) + 1]++;
    }
    for (int64_t bucket = 0; bucket < buckets; bucket++)
        ends[bucket + 1] += ends[bucket];
    for (int64_t i = 0; i < length; i++)
        sorted[ends[keys[i] >> shift]++] = (slice){keys[i], i};
    for (int64_t bucket = 0, start = 0; bucket < buckets; start = ends[bucket++])
        sort_bucket(sorted + start, ends[bucket] - start, &all);
    for (int64_t i = 0; i < length; i++)
        keys[i] = sorted[i].index;
    cpu_pack(keys, QP_UINT64, length, job->indices);
    return QP_OK;
}
