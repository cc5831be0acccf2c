/* Scans runs of elements. Each result depends on the last, so tiles are unpacked. */
#include "cpu/fold.h"

enum { SCAN_TILE = 2048, SCAN_TASK_ELEMENTS = 1 << 16 };

/* A tile, and where it lies in its lines. */
typedef struct {
    void *lanes;
    int count;
    int64_t length, left;
    uint64_t so_far, fresh;
    uint64_t bias; /* with this added, unsigned order is that of the values */
} scan_tile;

/* For results of up to 64 planes. */
QP_INLINE void scan_lanes(scan_tile *tile, qp_reduction reduction, size_t size) {
    scan_tile t = *tile;
    uint64_t mask = UINT64_MAX >> (64 - 8 * size);
    for (int64_t i = 0; i < t.count;) {
        t.so_far = t.left ? t.so_far : t.fresh;
        t.left = t.left ? t.left : t.length;
        int64_t end = qp_min(i + t.left, t.count);
        t.left -= end - i;
        uint64_t key = (t.so_far + t.bias) & mask;
#pragma GCC unroll 4
        for (; i < end; i++) {
            uint64_t lane = load_element(t.lanes, i, size), own = (lane + t.bias) & mask;
            if (reduction == QP_SUM || reduction == QP_PRODUCT) {
                t.so_far = reduction == QP_SUM ? t.so_far + lane : t.so_far * lane;
            } else {
                key = (reduction == QP_MIN ? own < key : own > key) ? own : key;
                t.so_far = key - t.bias;
            }
            store_element(t.lanes, i, size, t.so_far);
        }
    }
    *tile = t;
}

QP_INLINE void scan_sized(scan_tile *tile, qp_reduction reduction, size_t size) {
    switch (reduction) {
    case QP_SUM: scan_lanes(tile, QP_SUM, size); break;
    case QP_PRODUCT: scan_lanes(tile, QP_PRODUCT, size); break;
    case QP_MIN: scan_lanes(tile, QP_MIN, size); break;
    default: scan_lanes(tile, QP_MAX, size);
    }
}

static qp_wide scan_wide(const qp_fold_job *job, scan_tile *tile, uint64_t *high, qp_wide so_far) {
    uint64_t *low = tile->lanes;
    for (int i = 0; i < tile->count; i++, tile->left--) {
        partial before = tile->left ? (partial){so_far, 0} : identity(job);
        tile->left = tile->left ? tile->left : tile->length;
        so_far = combine(job, before, (partial){widen(low[i], job->in.type.is_signed), 0}).value;
        low[i] = (uint64_t)so_far;
        high[i] = (uint64_t)(so_far >> 64);
    }
    return so_far;
}

/* `so_far` is the result before `begin`, unless a line starts there. */
static void scan_range(const qp_fold_job *job, int64_t begin, int64_t end, qp_wide so_far) {
    CACHE_ALIGNED uint64_t low[SCAN_TILE], high[SCAN_TILE];
    int64_t length = job->lines.length;
    size_t size = lane_size(job->out.type.bits);
    scan_tile tile = {low,
                      0,
                      length,
                      (length - begin % length) % length,
                      (uint64_t)so_far,
                      (uint64_t)identity(job).value,
                      (uint64_t)job->in.type.is_signed << (8 * size - 1)};
    for (int64_t first = begin; first < end; first += SCAN_TILE) {
        tile.count = (int)qp_min(SCAN_TILE, end - first);
        qp_planes out = qp_planes_from(job->out, first);
        cpu_unpack_tile(qp_planes_from(job->in, first), tile.count, size, low);
        if (out.type.bits > 64) {
            so_far = scan_wide(job, &tile, high, so_far);
            pack_halves(low, high, tile.count, out);
        } else {
            WITH_CONSTANT_SIZE(size, scan_sized, &tile, job->reduction)
            cpu_pack_tile(low, size, tile.count, out);
        }
    }
}

static void whole_lines_task(void *context, int64_t begin, int64_t end) {
    const qp_fold_job *job = context;
    scan_range(job, begin * job->lines.length, end * job->lines.length, 0);
}

typedef struct {
    const qp_fold_job *job;
    int64_t first, piece;
    partial before[MOST_PIECES + 1];
} long_line;

static void piece_task(void *context, int64_t begin, int64_t end) {
    const long_line *line = context;
    scan_range(line->job, line->first + begin, line->first + end,
               line->before[begin / line->piece].value);
}

void cpu_scan_rows(const qp_fold_job *job) {
    int64_t length = job->lines.length;
    if (length <= 2 * SCAN_TASK_ELEMENTS) {
        qp_parallel_for(job->lines.outer, qp_divide_up(SCAN_TASK_ELEMENTS, length),
                        whole_lines_task, (void *)job);
        return;
    }
    /* The totals of a line's pieces let each be scanned on its own. */
    int64_t piece = qp_round_up(qp_max(SCAN_TASK_ELEMENTS, length / MOST_PIECES + 1), TILE);
    long_line line = {job, 0, piece, {identity(job)}};
    for (; line.first < job->lines.outer * length; line.first += length) {
        cpu_reduce_pieces(job, (row_range){line.first, length}, piece, line.before + 1);
        for (int i = 1; i * piece < length; i++)
            line.before[i] = combine(job, line.before[i - 1], line.before[i]);
        qp_parallel_for(length, piece, piece_task, &line);
    }
}
