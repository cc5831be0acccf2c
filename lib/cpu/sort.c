/* A radix sort of each line. Only its indices move: each digit is unpacked from its own planes. */
#include "cpu/bit_runs.h"

enum {
    /* Short lines are sorted in blocks of about this many elements. */
    SORT_BLOCK = 1 << 14,
    MOST_DIGIT_BITS = 16,
    /* A heap beats a sort for up to one element in this many. */
    DENSEST_HEAP = 16,
    /* Equal codes must make runs this long, on average, to be written as fills. */
    SHORTEST_FILL = 128
};

typedef struct {
    const qp_sort_job *job;
    int digit_bits, digits;
    size_t index_size;
} sort_plan;

typedef struct {
    uint16_t *digits, *moved;
    void *order, *next_order, *starts;
} workspace;

static void workspace_drop(workspace *space) {
    free(space->digits);
    free(space->moved);
    free(space->order);
    free(space->next_order);
    free(space->starts);
}

static qp_planes digit_of(const sort_plan *plan, qp_planes planes, int digit) {
    int lowest = digit * plan->digit_bits;
    planes =
        qp_planes_select(planes, lowest, (int)qp_min(plan->digit_bits, planes.type.bits - lowest));
    planes.type.is_signed = false;
    return planes;
}

/* Digits XOR this ascend in the order wanted. */
static unsigned digit_flips(const sort_plan *plan, int digit) {
    qp_code_type type = digit_of(plan, plan->job->in, digit).type;
    type.is_signed = plan->job->in.type.is_signed && digit == plan->digits - 1;
    return key_flips(type, plan->job->descending);
}

QP_INLINE void count_digits(const uint16_t *digits, int64_t length, unsigned bins, void *counts,
                            size_t size) {
    memset(counts, 0, bins * size);
#pragma GCC unroll 4
    for (int64_t i = 0; i < length; i++)
        store_element(counts, digits[i], size, load_element(counts, digits[i], size) + 1);
}

/* One stable pass over one line. Without an order, the line's own is taken. */
QP_INLINE void order_by_digit(const uint16_t *digits, int64_t length, unsigned bins, unsigned flips,
                              const void *order, void *starts, void *out, size_t size) {
    count_digits(digits, length, bins, starts, size);
    uint64_t start = 0;
    for (unsigned bin = 0; bin < bins; bin++) {
        uint64_t count = load_element(starts, bin ^ flips, size);
        store_element(starts, bin ^ flips, size, start);
        start += count;
    }
    for (int64_t i = 0; i < length; i++) {
        int64_t index = order ? (int64_t)load_element(order, i, size) : i;
        uint64_t place = load_element(starts, digits[index], size);
        store_element(starts, digits[index], size, place + 1);
        store_element(out, (int64_t)place, size, index);
    }
}

/* With one digit and no indices, the counts are enough. It writes up to a vector past `keep`. */
QP_INLINE void spell_out(const uint16_t *digits, int64_t length, unsigned bins, unsigned flips,
                         void *counts, int64_t keep, uint16_t *out, size_t size) {
    count_digits(digits, length, bins, counts, size);
    int64_t done = 0;
    for (unsigned bin = 0; bin < bins && done < keep; bin++) {
        int64_t end = qp_min(done + (int64_t)load_element(counts, bin ^ flips, size), keep);
        do
            vbyte_store(out + done, (vbyte)((vshort){0} + (int16_t)(bin ^ flips)));
        while ((done += VECTOR_BYTES / 2) < end);
        done = end;
    }
}

QP_INLINE void sort_block(const sort_plan *plan, int64_t first, int64_t lines, workspace *space,
                          size_t size) {
    const qp_sort_job *job = plan->job;
    int64_t length = job->lines.length, keep = job->keep;
    qp_planes in = qp_planes_from(job->in, first * length);
    qp_planes values = qp_planes_from(job->values, first * keep);
    for (int digit = 0; digit < plan->digits; digit++) {
        qp_planes planes = digit_of(plan, in, digit);
        unsigned bins = 1U << planes.type.bits, flips = digit_flips(plan, digit);
        cpu_unpack(planes, lines * length, QP_UINT16, space->digits);
        for (int64_t line = 0, at = 0; line < lines; line++, at += length) {
            if (!space->order)
                spell_out(space->digits + at, length, bins, flips, space->starts, keep,
                          space->moved + line * keep, size);
            else if (digit == 0)
                order_by_digit(space->digits + at, length, bins, flips, NULL, space->starts,
                               (char *)space->order + at * size, size);
            else
                order_by_digit(space->digits + at, length, bins, flips,
                               (char *)space->order + at * size, space->starts,
                               (char *)space->next_order + at * size, size);
        }
        if (digit) {
            void *done = space->next_order;
            space->next_order = space->order;
            space->order = done;
        }
    }
    char *order = space->order;
    for (int64_t line = 1; order && keep < length && line < lines; line++)
        memmove(order + line * keep * size, order + line * length * size, keep * size);
    if (job->indices.type.bits)
        cpu_pack(order, size == 4 ? QP_UINT32 : QP_UINT64, lines * keep,
                 qp_planes_from(job->indices, first * keep));
    for (int digit = plan->digits - 1; values.type.bits && digit >= 0; digit--) {
        if (digit < plan->digits - 1)
            cpu_unpack(digit_of(plan, in, digit), lines * length, QP_UINT16, space->digits);
        for (int64_t line = 0; order && line < lines; line++)
            for (int64_t i = line * keep; i < (line + 1) * keep; i++)
                space->moved[i] = space->digits[line * length + load_element(order, i, size)];
        cpu_pack(space->moved, QP_UINT16, lines * keep, digit_of(plan, values, digit));
    }
}

static qp_status sort_task(void *context, int64_t begin, int64_t end, qp_error *error) {
    const sort_plan *plan = context;
    const qp_sort_job *job = plan->job;
    int64_t block = qp_min(qp_max(1, SORT_BLOCK / job->lines.length), end - begin);
    size_t count = block * job->lines.length, size = plan->index_size;
    bool orders = job->indices.type.bits || plan->digits > 1;
    QP_SCOPED(workspace_drop)
    workspace space = {
        .digits = qp_allocate(count * sizeof(uint16_t)),
        .moved = qp_allocate(job->values.type.bits ? count * sizeof(uint16_t) + VECTOR_BYTES : 0),
        .order = orders ? qp_allocate(count * size) : NULL,
        .next_order = qp_allocate(plan->digits > 1 ? count * size : 0),
        .starts = qp_allocate(size << plan->digit_bits)};
    if (!space.digits || !space.moved || (orders && !space.order) || !space.next_order ||
        !space.starts)
        return QP_FAIL_MEMORY(error);
    for (int64_t first = begin; first < end; first += block)
        if (size == 4)
            sort_block(plan, first, qp_min(block, end - first), &space, 4);
        else
            sort_block(plan, first, qp_min(block, end - first), &space, 8);
    return QP_OK;
}

qp_status cpu_sort(const qp_sort_job *job, qp_error *error) {
    int64_t length = job->lines.length;
    if (job->lines.inner > 1)
        return cpu_sort_slices(job, error);
    if (job->keep <= MOST_HEAP && job->keep * DENSEST_HEAP <= length) {
        cpu_keep_first(job);
        return QP_OK;
    }
    int bits = job->in.type.bits;
    if (!job->indices.type.bits && bits <= MOST_COUNTED_BITS && length >> bits >= SHORTEST_FILL)
        return cpu_sort_by_counting(job, error);
    int widest = (int)qp_min(qp_max(qp_bit_length(length) + 1, 4), MOST_DIGIT_BITS);
    sort_plan plan = {job, 0, (int)qp_divide_up(bits, widest), length <= UINT32_MAX ? 4 : 8};
    plan.digit_bits = (int)qp_divide_up(bits, plan.digits);
    plan.digits = (int)qp_divide_up(bits, plan.digit_bits);
    int64_t least = qp_divide_up(2 * SORT_BLOCK, length);
    return qp_parallel_try(job->lines.outer, long_run(job->lines.outer, least), sort_task, &plan,
                           error);
}
