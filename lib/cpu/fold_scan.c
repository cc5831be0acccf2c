/* Scans runs of elements. Each result depends on the last, so tiles are unpacked. */
#include "cpu/fold.h"

enum { SCAN_TILE = 2048, SCAN_TASK_ELEMENTS = 1 << 16 };

/* For results of up to 64 planes. With `bias` added, unsigned order is that of the values. */
QP_INLINE uint64_t scan_lanes(uint64_t *lanes, int count, uint64_t so_far, uint64_t bias,
                              qp_reduction reduction) {
#pragma GCC unroll 4
    for (int i = 0; i < count; i++) {
        uint64_t lane = lanes[i];
        if (reduction == QP_SUM || reduction == QP_PRODUCT)
            so_far = reduction == QP_SUM ? so_far + lane : so_far * lane;
        else if (reduction == QP_MIN ? lane + bias < so_far + bias : lane + bias > so_far + bias)
            so_far = lane;
        lanes[i] = so_far;
    }
    return so_far;
}

static qp_wide scan_stretch(const qp_fold_job *job, uint64_t *low, uint64_t *high, int count,
                            qp_wide so_far) {
    bool is_signed = job->in.type.is_signed;
    if (job->out.type.bits > 64) {
        for (int i = 0; i < count; i++) {
            partial next = {widen(low[i], is_signed), 0};
            so_far = combine(job, (partial){so_far, 0}, next).value;
            low[i] = (uint64_t)so_far;
            high[i] = (uint64_t)(so_far >> 64);
        }
        return so_far;
    }
    uint64_t start = (uint64_t)so_far, bias = (uint64_t)is_signed << 63;
    switch (job->reduction) {
    case QP_SUM: return scan_lanes(low, count, start, bias, QP_SUM);
    case QP_PRODUCT: return scan_lanes(low, count, start, bias, QP_PRODUCT);
    case QP_MIN: return scan_lanes(low, count, start, bias, QP_MIN);
    default: return scan_lanes(low, count, start, bias, QP_MAX);
    }
}

/* `so_far` is the result before `begin`, unless a line starts there. */
static void scan_range(const qp_fold_job *job, int64_t begin, int64_t end, qp_wide so_far) {
    CACHE_ALIGNED uint64_t low[SCAN_TILE], high[SCAN_TILE];
    int64_t length = job->lines.length, left = (length - begin % length) % length;
    qp_wide fresh = identity(job).value;
    for (int64_t first = begin; first < end; first += SCAN_TILE) {
        int count = (int)qp_min(SCAN_TILE, end - first);
        cpu_unpack_tile(qp_planes_from(job->in, first), count, sizeof low[0], low);
        for (int done = 0, stretch; done < count; done += stretch, left -= stretch) {
            so_far = left ? so_far : fresh;
            left = left ? left : length;
            stretch = (int)qp_min(left, count - done);
            so_far = scan_stretch(job, low + done, high + done, stretch, so_far);
        }
        pack_halves(low, high, count, qp_planes_from(job->out, first));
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
