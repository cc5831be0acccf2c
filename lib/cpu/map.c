/* Runs a circuit over tiles of words. */
#include "cpu/map.h"

enum {
    /* A tile's planes, inputs and result together. It holds a cache line of the widest job. */
    MAP_TILE_BYTES = 3 * QP_MAX_PLANES * QP_CACHE_LINE,
    USUAL_TILE_BYTES = 16 << 10,
    MOST_TILE_LINES = 32,
    /* In bits of all the planes. */
    MAP_TASK_WORK = 1 << 21
};

/* Elements are counted from the start of the output's cache line, `lead` before its first. */
typedef struct {
    const qp_map_job *job;
    map_loop *loop;
    int input_bits[QP_MAX_OPERANDS];
    qp_code_type computed;
    int64_t lead, tile_elements;
    bool narrows, streams, writes_directly;
    atomic_bool overflowed;
} map_plan;

/* The same value in every lane. */
static number constant_in(word *planes, const qp_input *input) {
    qp_code_type type = input->planes.type;
    for (int p = 0; p < type.bits; p++)
        planes[p] = word_of(input->repeats ? load_code(qp_planes_select(input->planes, p, 1), 0)
                                           : input->constant >> qp_min(p, 127) & 1);
    return number_in(planes, type.bits, type.is_signed);
}

/* The number with more planes, in `buffer`, where it may already be. */
static number extended_words(number n, int bits, int words, word *buffer) {
    number wider =
        number_of(planes_in(buffer, words * VECTOR_BYTES, (qp_code_type){bits, n.is_signed}));
    if (n.bits == bits)
        return n;
    for (int p = n.base == wider.base ? n.bits : 0; p < bits; p++)
        if (p < n.bits || n.is_signed)
            memcpy(wider.base + p * wider.stride, n.base + qp_min(p, n.bits - 1) * n.stride,
                   wider.stride);
        else
            memset(wider.base + p * wider.stride, 0, wider.stride);
    return wider;
}

/* Only the elements from `begin` to `end` count. */
static bool narrow_tile(const qp_map_job *job, number result, int64_t begin, int64_t end) {
    word misfits = NO_BITS;
    for (int64_t at = 0; at < end; at += WORD_BITS) {
        word lanes =
            narrow(word_at(result, at / WORD_BITS), job->out.type, job->overflow == QP_SATURATE);
        if (at < begin)
            lanes &= ~first_of_word(begin - at);
        misfits |= end - at < WORD_BITS ? lanes & first_of_word(end - at) : lanes;
    }
    return job->overflow == QP_CHECK && word_any(misfits);
}

static void map_task(void *context, int64_t begin, int64_t end) {
    map_plan *plan = context;
    const qp_map_job *job = plan->job;
    CACHE_ALIGNED word buffer[MAP_TILE_BYTES / VECTOR_BYTES + 2];
    int tile_words = (int)(plan->tile_elements / WORD_BITS);
    word *staged[QP_MAX_OPERANDS], *spare = buffer;
    map_tile t = {.clamps = job->clamps};
    for (int i = 0; i < QP_MAX_OPERANDS; i++) {
        const qp_input *input = &job->inputs[i];
        staged[i] = spare;
        spare += plan->input_bits[i] * tile_words;
        t.advances[i] = input->planes.base && !input->repeats;
        if (!t.advances[i])
            t.inputs[i] =
                extended_words(constant_in(staged[i], input), plan->input_bits[i], 1, staged[i]);
    }
    qp_planes results = planes_in(spare, tile_words * VECTOR_BYTES, plan->computed);
    for (int64_t first = begin; first < end && !plan->overflowed; first += plan->tile_elements) {
        int64_t count = qp_min(plan->tile_elements, end - first), skipped = first ? 0 : plan->lead;
        int words = (int)qp_divide_up(count, WORD_BITS);
        for (int i = 0; i < QP_MAX_OPERANDS; i++)
            if (t.advances[i]) {
                qp_planes input = qp_planes_from(job->inputs[i].planes, first - plan->lead);
                t.inputs[i] = extended_words(aligned_words(input, words, staged[i]),
                                             plan->input_bits[i], words, staged[i]);
            }
        qp_planes out = qp_planes_from(job->out, first - plan->lead);
        bool is_direct = plan->writes_directly && !skipped && count % WORD_BITS == 0;
        t.result = number_of(is_direct ? out : results);
        plan->loop(&t, words);
        if (plan->narrows && narrow_tile(job, t.result, skipped, count))
            plan->overflowed = true;
        if (out.base && !is_direct)
            copy_run(qp_planes_from(results, skipped), 1, qp_planes_from(out, skipped),
                     count - skipped, SHARED_ENDS | (plan->streams ? STREAMED : 0));
    }
    if (plan->streams)
        vbyte_fence();
}

static bool share_memory(qp_planes a, qp_planes b) {
    return (uintptr_t)a.base < (uintptr_t)b.base + b.type.bits * b.stride &&
           (uintptr_t)b.base < (uintptr_t)a.base + a.type.bits * a.stride;
}

qp_status cpu_map(const qp_map_job *job, qp_error *error) {
    (void)error;
    qp_planes out = job->out;
    map_plan plan = {job, .computed = qp_map_computed_type(job), .lead = out.offset % LINE_BITS,
                     .narrows = qp_map_narrows(job)};
    int planes = plan.computed.bits;
    map_loop *narrow_loop = cpu_narrow_loop(job, planes, plan.input_bits);
    plan.loop = narrow_loop ? narrow_loop : cpu_any_width_loop(job->operation);
    bool in_place = false;
    for (int i = 0; i < QP_MAX_OPERANDS; i++) {
        if (!narrow_loop)
            plan.input_bits[i] = job->inputs[i].planes.type.bits;
        planes += plan.input_bits[i];
        in_place |= share_memory(job->inputs[i].planes, out);
    }
    plan.streams = !in_place && job->count / 8 * planes >= STREAM_TRAFFIC;
    plan.writes_directly = out.base && (narrow_loop || !in_place) && !plan.narrows && !plan.streams;
    int lines = USUAL_TILE_BYTES / QP_CACHE_LINE / planes;
    plan.tile_elements = qp_max(1, qp_min(lines, MOST_TILE_LINES)) * LINE_BITS;
    int64_t count = plan.lead + job->count;
    int64_t least = qp_round_up(MAP_TASK_WORK / planes, plan.tile_elements);
    qp_parallel_for(count, long_run(count, least), map_task, &plan);
    return plan.overflowed ? QP_ERROR_OVERFLOW : QP_OK;
}
