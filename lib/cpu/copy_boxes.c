/* Any copy, a box of elements at a time: unpack the spans of the source that the box touches, move
 * the bytes, and pack the spans of the target. */
#include "cpu/walk.h"

enum {
    BOX_BYTES = 16 << 10,
    /* Unpacking this many unwanted elements costs less than starting another span. */
    WIDEST_GAP = 64,
    /* A span is unpacked from the start of its first byte. */
    SPAN_LEAD = 8
};

/* Where one side of a box lies in its buffer. */
typedef struct {
    int64_t steps[QP_MAX_AXES];   /* in the planes */
    int64_t pitches[QP_MAX_AXES]; /* in the buffer */
    bool in_span[QP_MAX_AXES];
    int order[QP_MAX_AXES]; /* the axes, by the size of their steps */
} side;

typedef struct {
    const qp_copy_job *job;
    int64_t extents[QP_MAX_AXES];
    qp_axis boxes[QP_MAX_AXES];
    side from, to;
} box_plan;

static void order_axes(side *s, int ndim) {
    for (int i = 0; i < ndim; i++) {
        int at = i;
        for (; at && llabs(s->steps[s->order[at - 1]]) >= llabs(s->steps[i]); at--)
            s->order[at] = s->order[at - 1];
        s->order[at] = i;
    }
}

/* Returns the buffer's size. A span takes in an axis only after whole ones, so that the spans of
 * two boxes never overlap in the target. */
static int64_t lay_out(side *s, const box_plan *plan) {
    int64_t span = 1, size = 0;
    bool after_whole = true;
    for (int k = 0; k < plan->job->ndim; k++) {
        int i = s->order[k];
        int64_t step = llabs(s->steps[i]);
        s->in_span[i] = !size && after_whole && step <= span + WIDEST_GAP;
        if (s->in_span[i]) {
            s->pitches[i] = s->steps[i];
            span += (plan->extents[i] - 1) * step;
            after_whole = !step || plan->extents[i] == plan->job->axes[i].length;
        } else {
            s->pitches[i] = size ? size : span + SPAN_LEAD;
            size = s->pitches[i] * plan->extents[i];
        }
    }
    return size ? size : span + SPAN_LEAD;
}

/* Halves the axis that reaches furthest on the side that is too large, or if both are, even on its
 * closer side. */
static void choose_box(box_plan *plan) {
    for (;;) {
        bool from_fits = lay_out(&plan->from, plan) <= BOX_BYTES;
        bool to_fits = lay_out(&plan->to, plan) <= BOX_BYTES;
        if (from_fits && to_fits)
            return;
        int longest = 0;
        int64_t furthest = 0;
        for (int i = 0; i < plan->job->ndim; i++) {
            qp_axis axis = plan->job->axes[i];
            int64_t step = from_fits || !axis.from ? axis.to
                           : to_fits               ? llabs(axis.from)
                                                   : qp_min(llabs(axis.from), axis.to);
            if ((plan->extents[i] - 1) * step > furthest) {
                furthest = (plan->extents[i] - 1) * step;
                longest = i;
            }
        }
        /* Powers of two keep the boxes on whole bytes. */
        int halved = qp_bit_length(plan->extents[longest] - 1) - 1;
        QP_ASSUME(halved >= 0);
        plan->extents[longest] = INT64_C(1) << halved;
    }
}

/* The spans of one side of a box: `from` steps through the planes, and `to` through the buffer. */
typedef struct {
    qp_axis axes[QP_MAX_AXES];
    int ndim;
    int64_t length, start; /* of the first span, relative to the box's first element */
    bool has_gaps;
} spans;

static void find_spans(const side *s, const int64_t *extents, int ndim, spans *out) {
    int64_t elements = 1;
    out->ndim = 0;
    out->length = 1;
    out->start = 0;
    for (int k = ndim - 1; k >= 0; k--) {
        int i = s->order[k];
        if (s->in_span[i]) {
            out->length += (extents[i] - 1) * llabs(s->steps[i]);
            out->start += (extents[i] - 1) * qp_min(s->steps[i], 0);
            elements *= extents[i];
        } else if (extents[i] > 1) {
            out->axes[out->ndim++] = (qp_axis){extents[i], s->steps[i], s->pitches[i]};
        }
    }
    out->has_gaps = elements < out->length;
}

/* What one span writes past its end, the next overwrites. */
QP_INLINE void unpack_spans(qp_planes planes, const spans *all, uint8_t *buffer, int bits) {
    walk w;
    walk_start(&w, all->axes, all->ndim, 0);
    do {
        int64_t at = planes.offset + all->start + w.from, i = -(at & 7);
        for (; bits >= FEWEST_TRANSPOSED_BITS && i + WORD_BITS <= all->length; i += WORD_BITS)
            words_to_codes(planes.base + ((at + i) >> 3), planes.stride, bits, 0,
                           buffer + w.to + i);
        for (; i < all->length; i += VECTOR_BYTES)
            vbyte_store(buffer + w.to + i, vbyte_from_planes(planes.base + ((at + i) >> 3),
                                                             planes.stride, bits, 1 << (bits - 1)));
    } while (walk_on(&w));
}

static void load_spans(qp_planes planes, const spans *all, uint8_t *buffer) {
    WITH_CONSTANT_BITS(planes.type.bits, unpack_spans, planes, all, buffer)
}

static void store_spans(const uint8_t *buffer, const spans *all, qp_planes planes) {
    walk w;
    walk_start(&w, all->axes, all->ndim, 0);
    do
        cpu_pack_bytes(buffer + w.to, (int)all->length, qp_planes_from(planes, w.from));
    while (walk_on(&w));
}

static void copy_box(const box_plan *plan, const walk *box) {
    const qp_copy_job *job = plan->job;
    CACHE_ALIGNED uint8_t buffers[2][QP_CACHE_LINE + BOX_BYTES + 2 * QP_CACHE_LINE];
    uint8_t *source = buffers[0] + QP_CACHE_LINE, *target = buffers[1] + QP_CACHE_LINE;
    int64_t extents[QP_MAX_AXES];
    for (int i = 0; i < job->ndim; i++)
        extents[i] =
            qp_min(plan->extents[i], job->axes[i].length - box->index[i] * plan->extents[i]);
    spans from, to;
    find_spans(&plan->from, extents, job->ndim, &from);
    find_spans(&plan->to, extents, job->ndim, &to);
    for (int lowest = 0; lowest < job->to.type.bits; lowest += 8) {
        int bits = (int)qp_min(job->to.type.bits - lowest, 8);
        qp_planes out = qp_planes_from(qp_planes_select(job->to, lowest, bits), box->to);
        load_spans(qp_planes_from(qp_planes_select(job->from, lowest, bits), box->from), &from,
                   source);
        if (to.has_gaps)
            load_spans(out, &to, target);
        qp_axis axes[QP_MAX_AXES];
        for (int i = 0; i < job->ndim; i++)
            axes[i] = (qp_axis){extents[i], plan->from.pitches[i], plan->to.pitches[i]};
        cpu_move_bytes(source - from.start, target, axes, job->ndim, to.has_gaps);
        store_spans(target, &to, out);
    }
}

static void boxes_task(void *context, int64_t begin, int64_t end) {
    const box_plan *plan = context;
    walk w;
    walk_start(&w, plan->boxes, plan->job->ndim, begin);
    for (int64_t box = begin; box < end; box++, walk_on(&w))
        copy_box(plan, &w);
}

void cpu_copy_boxes(const qp_copy_job *job) {
    box_plan plan = {.job = job};
    for (int i = 0; i < job->ndim; i++) {
        plan.extents[i] = job->axes[i].length;
        plan.from.steps[i] = job->axes[i].from;
        plan.to.steps[i] = job->axes[i].to;
    }
    order_axes(&plan.from, job->ndim);
    order_axes(&plan.to, job->ndim);
    choose_box(&plan);
    for (int i = 0; i < job->ndim; i++) {
        qp_axis axis = job->axes[i];
        int64_t extent = plan.extents[i];
        QP_ASSUME(extent > 0);
        plan.boxes[i] =
            (qp_axis){qp_divide_up(axis.length, extent), axis.from * extent, axis.to * extent};
    }
    int64_t boxes = walk_length(plan.boxes, job->ndim);
    qp_parallel_for(boxes, long_run(boxes, 4), boxes_task, &plan);
}
