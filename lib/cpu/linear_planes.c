/* A few rows of floats times weights that go from their planes straight into the products. */
#include "cpu/linear_words.h"

enum { BATCH_SPANS = 1024, MOST_BATCH_ROWS = 256 };

typedef struct {
    const qp_linear_job *job;
    const float *x;
    const uint32_t *joined; /* or NULL */
    bool by_bytes;
    int spans, words; /* in a stored row */
    int batch_rows;
    /* [rows, words] of activations. Where the weights' rows are inputs, [tasks, rows, words] of
     * sums. */
    void *slotted;
} planes_job;

/* The parameters of some stored rows. A row's last word reaches into the next row's. */
typedef struct {
    CACHE_ALIGNED float factors[MOST_SPANS + TILE_SLACK], terms[MOST_SPANS + TILE_SLACK];
    CACHE_ALIGNED float offsets[MOST_SPANS];
    uintptr_t upcoming; /* the next batch's, to prefetch */
} batch;

/* From the end, so that it can work in place. */
static void repeat_for_spans(float *values, int rows, int groups, int spans, int64_t group_spans) {
    for (int row = rows - 1; row >= 0; row--)
        for (int group = groups - 1, end = spans; group >= 0; group--) {
            float value = values[row * groups + group];
            int start = (int)(group * group_spans);
            for (int span = start; span < end; span++)
                values[row * spans + span] = value;
            end = start;
        }
}

static void split_parameters(const qp_tensor *weights, const uint32_t *restrict joined, int count,
                             float level_at_zero, batch *restrict out) {
    const qp_parameter *bias = &weights->params[QP_BIAS];
    float unit = bias->nested ? (float)bias->nested->params[QP_SCALE].scalar : 0;
    float start = level_at_zero + (bias->nested ? 0 : (float)bias->scalar);
    for (int i = 0; i < count; i += LANES) {
        vint words = (vint)vbyte_load(joined + i), codes = words & QP_SPARE_SCALE_BITS;
        vfloat scales = vfloat_of_bits(words ^ codes);
        vfloat levels =
            vfloat_multiply_add(vfloat_of_int(codes), vfloat_of(unit), vfloat_of(start));
        vbyte_store(out->factors + i, (vbyte)scales);
        vbyte_store(out->terms + i, (vbyte)(scales * levels));
    }
}

static void decode_parameters(const qp_tensor *weights, int64_t first, int count,
                              float level_at_zero, batch *out) {
    cpu_decode_parameter(weights, QP_SCALE, first, count, out->factors);
    cpu_decode_parameter(weights, QP_BIAS, first, count, out->terms);
    for (int i = 0; i < count; i++)
        out->terms[i] = QP_DECODE_WITHOUT_OFFSET(level_at_zero, out->factors[i], out->terms[i]);
}

static void load_batch(const planes_job *work, int64_t first_row, int rows, batch *out) {
    const qp_tensor *weights = work->job->weights;
    int groups = weights->groups.size ? (int)weights->groups.shape[1] : 1, count = rows * groups;
    qp_code_type type = weights->planes.type;
    int code_at_zero = (work->by_bytes ? 0 : field_centre(type.bits)) -
                       (type.is_signed ? 1 << (type.bits - 1) : 0);
    float span = (float)(UINT64_C(1) << weights->dropped);
    float level_at_zero = QP_DROPPED_LEVEL((float)code_at_zero, span);
    out->upcoming =
        (uintptr_t)(work->joined ? work->joined + first_row * groups + count : (void *)out);
    if (work->joined)
        split_parameters(weights, work->joined + first_row * groups, count, level_at_zero, out);
    else
        decode_parameters(weights, first_row * groups, count, level_at_zero, out);
    const qp_parameter *offset = &weights->params[QP_OFFSET];
    bool has_offset = qp_is_per_group(offset) || offset->scalar != 0;
    if (has_offset)
        cpu_decode_parameter(weights, QP_OFFSET, first_row * groups, count, out->offsets);
    for (int i = 0; weights->dropped && i < count; i++)
        out->factors[i] *= span;
    for (int i = 0; has_offset && i < count; i++)
        out->terms[i] += out->offsets[i];
    if (groups < work->spans) {
        repeat_for_spans(out->factors, rows, groups, work->spans, weights->groups.size / SPAN);
        repeat_for_spans(out->terms, rows, groups, work->spans, weights->groups.size / SPAN);
    }
    vbyte_store(out->factors + rows * work->spans, (vbyte){0});
    vbyte_store(out->terms + rows * work->spans, (vbyte){0});
}

/* A row that starts inside a byte goes through `shifted`. */
QP_INLINE stored_row row_of(const planes_job *work, const batch *held, int64_t first_row, int i,
                            vword *shifted, int bits) {
    qp_planes planes = work->job->weights->planes;
    int64_t at = planes.offset + (first_row + i) * work->job->weights->shape.dims[1];
    stored_row row = {planes.base + (at >> 3),
                      planes.stride,
                      planes.type.is_signed ? UINT64_MAX : 0,
                      held->factors + i * work->spans,
                      held->terms + i * work->spans,
                      held->upcoming + i * work->spans * sizeof(uint32_t),
                      work->words};
    if (at % 8 == 0)
        return row;
    QP_ASSUME(shifted);
    for (int p = 0; p < bits; p++) {
        prefetch((uintptr_t)row.planes + p * planes.stride + PREFETCH_BYTES,
                 (size_t)row.words * VECTOR_BYTES);
        for (int word = 0; word < row.words; word++)
            shifted[p * row.words + word] =
                load_word(plane_at(planes, p), at + (int64_t)word * WORD_BITS);
    }
    row.planes = (const uint8_t *)shifted;
    row.stride = (int64_t)row.words * VECTOR_BYTES;
    return row;
}

typedef struct {
    const planes_job *work;
    const batch *held;
    int64_t first_row;
    int rows;
    vword *shifted;
    void *slotted; /* of one row of activations */
    const float *activations;
    float *results;
} pass;

QP_INLINE void run_pass(const pass *own, int width, int bits) {
    const planes_job *work = own->work;
    for (int i = 0; i < own->rows; i++) {
        stored_row row = row_of(work, own->held, own->first_row, i, own->shifted, bits);
        if (work->job->inputs_first)
            add_multiple(&row, own->activations[i], own->slotted, bits, width);
        else if (width < WIDEST_FIELD && work->by_bytes)
            own->results[i] = dot_bytes(&row, own->slotted, bits);
        else
            own->results[i] = dot_floats(&row, own->slotted, bits, width);
    }
}

QP_INLINE void run_narrow_pass(const pass *own, int bits) {
    run_pass(own, field_width(bits), bits);
}

static void run_any_pass(const pass *own) {
    int bits = own->work->job->weights->planes.type.bits;
    if (bits > 8)
        run_pass(own, WIDEST_FIELD, bits);
    else
        WITH_CONSTANT_BITS(bits, run_narrow_pass, own)
}

static size_t row_bytes(const planes_job *work) {
    return work->words * (work->by_bytes ? sizeof(byte_word) : sizeof(float_word));
}

static qp_status rows_task(void *context, int64_t begin, int64_t end, qp_error *error) {
    const planes_job *work = context;
    const qp_linear_job *job = work->job;
    qp_planes planes = job->weights->planes;
    QP_SCOPED(qp_drop_memory) vword *shifted = NULL;
    if ((planes.offset | job->weights->shape.dims[1]) % 8 &&
        !(shifted = qp_allocate(sizeof *shifted * planes.type.bits * work->words)))
        return QP_FAIL_MEMORY(error);
    char *slotted = work->slotted;
    if (job->inputs_first) {
        slotted += begin / inputs_per_task(job) * job->rows * row_bytes(work);
        memset(slotted, 0, job->rows * row_bytes(work));
    }
    batch held;
    float results[MOST_BATCH_ROWS];
    pass own = {work, &held, begin, .shifted = shifted, .results = results};
    for (; own.first_row < end; own.first_row += own.rows) {
        own.rows = (int)qp_min(work->batch_rows, end - own.first_row);
        load_batch(work, own.first_row, own.rows, &held);
        for (int row = 0; row < job->rows; row++) {
            own.slotted = slotted + row * row_bytes(work);
            if (job->inputs_first)
                own.activations = work->x + row * job->inputs + own.first_row;
            run_any_pass(&own);
            if (!job->inputs_first)
                store_results(job, row, own.first_row, own.rows, results);
        }
    }
    return QP_OK;
}

/* ---- Into and out of the order of the slots ---- */

static void slot_floats(const float *x, int width, float_word *out) {
    out->plain = (vfloat){0};
    for (int first = 0; first < SPAN; first += LANES) {
        vfloat square[LANES];
        for (int lane = 0; lane < LANES; lane++)
            square[lane] = vfloat_load(x + lane * SPAN + first);
        vfloat_transpose(square);
        for (int i = 0; i < LANES; i++) {
            int slot = element_in_slot(first + i);
            out->plain += square[i];
            out->slots[slot] = square[i] / (float)(1 << slot_shift(slot, width));
        }
    }
}

static void unslot_floats(const float_word *sums, int width, float *out) {
    for (int first = 0; first < SPAN; first += LANES) {
        vfloat square[LANES];
        for (int i = 0; i < LANES; i++) {
            int slot = element_in_slot(first + i);
            square[i] = sums->slots[slot] / (float)(1 << slot_shift(slot, width)) + sums->plain;
        }
        vfloat_transpose(square);
        for (int lane = 0; lane < LANES; lane++)
            vbyte_store(out + lane * SPAN + first, (vbyte)square[lane]);
    }
}

static void slot_bytes(const float *x, byte_word *out) {
    CACHE_ALIGNED float codes[WORD_BITS];
    for (int lane = 0; lane < LANES; lane++) {
        float scale = out->scales[lane] = activation_scale(x + lane * SPAN, SPAN);
        for (int i = lane * SPAN; i < (lane + 1) * SPAN; i++)
            codes[i] = activation_code(x[i], scale);
    }
    float_word slotted;
    slot_floats(codes, WIDEST_FIELD, &slotted);
    out->totals = slotted.plain * out->scales;
    for (int i = 0; i < 8; i++) {
        vword bytes = {0};
        for (int q = 0; q < 4; q++)
            bytes |= (vword)(vint_truncate(slotted.slots[8 * q + i]) & 0xff) << 8 * q;
        out->slots[i] = (vbyte)bytes;
    }
}

static void slot_activations(const planes_job *work, int width) {
    const qp_linear_job *job = work->job;
    for (int64_t i = 0; i < job->rows * work->words; i++) {
        int64_t at = i % work->words * WORD_BITS, count = qp_min(WORD_BITS, job->inputs - at);
        const float *x = work->x + i / work->words * job->inputs + at;
        CACHE_ALIGNED float padded[WORD_BITS];
        if (count < WORD_BITS) {
            memset(mempcpy(padded, x, count * sizeof *x), 0, (WORD_BITS - count) * sizeof *x);
            x = padded;
        }
        if (work->by_bytes)
            slot_bytes(x, (byte_word *)work->slotted + i);
        else
            slot_floats(x, width, (float_word *)work->slotted + i);
    }
}

static void store_sums(const planes_job *work, int64_t tasks, int width) {
    const qp_linear_job *job = work->job;
    add_partials(work->slotted, tasks, (int64_t)(job->rows * row_bytes(work) / sizeof(float)));
    for (int64_t i = 0; i < job->rows * work->words; i++) {
        CACHE_ALIGNED float results[WORD_BITS];
        int64_t at = i % work->words * WORD_BITS;
        unslot_floats((const float_word *)work->slotted + i, width, results);
        store_results(job, i / work->words, at, (int)qp_min(WORD_BITS, job->outputs - at), results);
    }
}

qp_status cpu_linear_by_planes(const qp_linear_job *job, const float *x, bool by_bytes,
                               qp_error *error) {
    const int64_t *shape = job->weights->shape.dims;
    int spans = (int)qp_divide_up(shape[1], SPAN),
        width = field_width(qp_tensor_bits(job->weights));
    /* Eight rows' parameters end on a byte of their planes. */
    int batch_rows = (int)qp_min(qp_max(BATCH_SPANS / spans, 1), MOST_BATCH_ROWS);
    batch_rows -= batch_rows > 8 ? batch_rows % 8 : 0;
    planes_job work = {job,        x,     cpu_joined_parameters(job->weights),
                       by_bytes,   spans, (int)qp_divide_up(spans, LANES),
                       batch_rows, NULL};
    int64_t grain =
        job->inputs_first
            ? inputs_per_task(job)
            : qp_round_up(long_run(shape[0], qp_divide_up(TASK_WEIGHTS / 2, shape[1])), batch_rows);
    int64_t tasks = job->inputs_first ? qp_divide_up(shape[0], grain) : 1;
    QP_SCOPED(qp_drop_memory) void *slotted = qp_allocate(tasks * job->rows * row_bytes(&work));
    if (!(work.slotted = slotted))
        return QP_FAIL_MEMORY(error);
    if (!job->inputs_first)
        slot_activations(&work, width);
    QP_TRY(qp_parallel_try(shape[0], grain, rows_task, &work, error));
    if (job->inputs_first)
        store_sums(&work, tasks, width);
    return QP_OK;
}
