/* The first few of each line's order. Whole blocks are passed over if none beats the heap's last.
 */
#include "cpu/bit_runs.h"

enum { HEAP_BLOCK = 32, HEAP_TASK_ELEMENTS = 1 << 16 };

/* The least key comes first, and of equal ones the least index. */
typedef struct {
    uint64_t *keys, *indices;
    int size;
} heap;

QP_INLINE bool comes_after(const heap *h, int i, uint64_t key, uint64_t index) {
    return (h->keys[i] > key) | ((h->keys[i] == key) & (h->indices[i] > index));
}

/* Puts an entry in the place of `hole`, or below it. The root is the last in order. */
static void sift_down(const heap *h, int hole, uint64_t key, uint64_t index) {
    for (int child; (child = 2 * hole + 1) < h->size; hole = child) {
        child +=
            child + 1 < h->size && comes_after(h, child + 1, h->keys[child], h->indices[child]);
        if (!comes_after(h, child, key, index))
            break;
        h->keys[hole] = h->keys[child];
        h->indices[hole] = h->indices[child];
    }
    h->keys[hole] = key;
    h->indices[hole] = index;
}

static void offer_tile(const heap *h, const uint64_t *lanes, int begin, int count, uint64_t flips,
                       int64_t first) {
    for (int block = begin; block < count; block += HEAP_BLOCK) {
        uint64_t last = h->keys[0], better = 0;
        for (int i = 0; i < HEAP_BLOCK; i++)
            better |= (uint64_t)((lanes[block + i] ^ flips) < last) << i;
        for (; better; better &= better - 1) {
            int i = block + __builtin_ctzll(better);
            if (i < count && (lanes[i] ^ flips) < h->keys[0])
                sift_down(h, 0, lanes[i] ^ flips, first + i);
        }
    }
}

/* Leaves the codes and their indices in order. */
static void keep_first_of_line(const qp_sort_job *job, int64_t line, heap h) {
    CACHE_ALIGNED uint64_t lanes[LANE_TILE + HEAP_BLOCK];
    qp_planes in = qp_planes_from(job->in, line * job->lines.length);
    uint64_t flips = key_flips(in.type, job->descending);
    in.type.is_signed = false;
    QP_ASSUME(job->lines.length > 0 && h.size > 0);
    for (int64_t first = 0; first < job->lines.length; first += LANE_TILE) {
        int count = (int)qp_min(LANE_TILE, job->lines.length - first);
        cpu_unpack_tile(qp_planes_from(in, first), count, sizeof lanes[0], lanes);
        memset(lanes + count, 0, HEAP_BLOCK * sizeof lanes[0]);
        for (int i = first ? -1 : h.size - 1; i >= 0; i--)
            sift_down(&h, i, lanes[i] ^ flips, i);
        offer_tile(&h, lanes, first ? 0 : h.size, count, flips, first);
        if (h.keys[0] == 0)
            break;
    }
    while (h.size--) {
        uint64_t code = h.keys[0] ^ flips, index = h.indices[0];
        sift_down(&h, 0, h.keys[h.size], h.indices[h.size]);
        h.keys[h.size] = code;
        h.indices[h.size] = index;
    }
}

static void heap_task(void *context, int64_t begin, int64_t end) {
    const qp_sort_job *job = context;
    CACHE_ALIGNED uint64_t codes[MOST_HEAP] = {0}, indices[MOST_HEAP] = {0};
    int keep = (int)job->keep, batch = MOST_HEAP / keep;
    for (int64_t first = begin; first < end; first += batch) {
        int lines = (int)qp_min(batch, end - first);
        for (int i = 0; i < lines; i++)
            keep_first_of_line(job, first + i, (heap){codes + i * keep, indices + i * keep, keep});
        cpu_pack_tile(codes, sizeof *codes, lines * keep,
                      qp_planes_from(job->values, first * keep));
        cpu_pack_tile(indices, sizeof *indices, lines * keep,
                      qp_planes_from(job->indices, first * keep));
    }
}

void cpu_keep_first(const qp_sort_job *job) {
    qp_parallel_for(job->lines.outer, qp_divide_up(HEAP_TASK_ELEMENTS, job->lines.length),
                    heap_task, (void *)job);
}
