/* Many rows of floats times weights of any form. A panel of weights is decoded into the cache, and
 * serves a block of rows. Vectors run across the rows, so either layout of the weights will do. */
#include "cpu/linear.h"

enum {
    /* The sums in registers: a strip of outputs, for a band of rows. */
    BAND = 2 * LANES,
    STRIP = VECTOR_BYTES == 64 ? 12 : 6,
    /* The inputs of a band that stay in the first-level cache. */
    DEPTH = 4096 / BAND,
    BLOCK_ROWS = 512,
    /* A panel is long the way that the weights are stored, which is faster to decode. */
    PANEL_WEIGHTS = 48 * 1024,
    /* It keeps a panel's lines from sharing cache sets. */
    PADDING = 16
};

typedef struct {
    const qp_linear_job *job;
    const float *x;
    float *bands; /* [bands, inputs, BAND] */
    int64_t panel_outputs, panel_inputs, panels_across;
} panels_job;

static void transpose_floats(const float *from, int64_t from_pitch, int64_t rows, int64_t columns,
                             float *to, int64_t to_pitch) {
    int64_t square_rows = rows / LANES * LANES, square_columns = columns / LANES * LANES;
    for (int64_t row = 0; row < square_rows; row += LANES)
        for (int64_t column = 0; column < square_columns; column += LANES) {
            vfloat square[LANES];
            for (int i = 0; i < LANES; i++)
                square[i] = vfloat_load(from + (row + i) * from_pitch + column);
            vfloat_transpose(square);
            for (int i = 0; i < LANES; i++)
                vbyte_store(to + (column + i) * to_pitch + row, (vbyte)square[i]);
        }
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = row < square_rows ? square_columns : 0; column < columns; column++)
            to[column * to_pitch + row] = from[row * from_pitch + column];
}

static void band_task(void *context, int64_t begin, int64_t end) {
    const panels_job *work = context;
    int64_t inputs = work->job->inputs;
    for (int64_t band = begin; band < end; band++) {
        int64_t rows = qp_min(BAND, work->job->rows - band * BAND);
        float *out = work->bands + band * BAND * inputs;
        if (rows < BAND)
            memset(out, 0, BAND * inputs * sizeof *out);
        transpose_floats(work->x + band * BAND * inputs, inputs, rows, inputs, out, BAND);
    }
}

QP_INLINE void add_strip(const vfloat *band, const float *weights, int64_t output_pitch,
                         int64_t input_pitch, int64_t depth, vfloat *totals) {
    vfloat sums[STRIP][2] = {0};
#pragma GCC unroll 4
    for (int64_t k = 0; k < depth; k++) {
        vfloat first = band[2 * k], second = band[2 * k + 1];
#pragma GCC unroll 12
        for (int i = 0; i < STRIP; i++) {
            vfloat weight = vfloat_of(weights[i * output_pitch + k * input_pitch]);
            sums[i][0] = vfloat_multiply_add(first, weight, sums[i][0]);
            sums[i][1] = vfloat_multiply_add(second, weight, sums[i][1]);
        }
    }
#pragma GCC unroll 12
    for (int i = 0; i < STRIP; i++) {
        totals[2 * i] += sums[i][0];
        totals[2 * i + 1] += sums[i][1];
    }
}

/* A task's part of the result, and the panel at hand. */
typedef struct {
    int64_t first_row, rows, first_output, outputs, first_input, inputs;
    int64_t pitch; /* between the panel's lines, which are parts of the weights' rows */
    float *panel;
    float *totals; /* [bands, panel_outputs, BAND] */
} block;

static void decode_panel(const qp_linear_job *job, const block *own) {
    int64_t whole_strips = qp_round_up(own->outputs, STRIP);
    for (int64_t i = 0; job->inputs_first && i < own->inputs; i++) {
        float *line = own->panel + i * own->pitch;
        cpu_decode_floats(job->weights, (own->first_input + i) * job->outputs + own->first_output,
                          own->outputs, line);
        memset(line + own->outputs, 0, (whole_strips - own->outputs) * sizeof *line);
    }
    for (int64_t i = 0; !job->inputs_first && i < whole_strips; i++) {
        float *line = own->panel + i * own->pitch;
        if (i < own->outputs)
            cpu_decode_floats(job->weights,
                              (own->first_output + i) * job->inputs + own->first_input, own->inputs,
                              line);
        else
            memset(line, 0, own->inputs * sizeof *line);
    }
}

static void add_panel(const panels_job *work, const block *own) {
    for (int64_t k = 0; k < own->inputs; k += DEPTH)
        for (int64_t row = 0; row < own->rows; row += BAND) {
            const vfloat *band =
                (const vfloat *)(work->bands + (own->first_row + row) * work->job->inputs +
                                 (own->first_input + k) * BAND);
            vfloat *totals = (vfloat *)(own->totals + row * work->panel_outputs);
            int64_t depth = qp_min(DEPTH, own->inputs - k);
            for (int64_t i = 0; i < own->outputs; i += STRIP)
                if (work->job->inputs_first)
                    add_strip(band, own->panel + k * own->pitch + i, 1, own->pitch, depth,
                              totals + 2 * i);
                else
                    add_strip(band, own->panel + i * own->pitch + k, own->pitch, 1, depth,
                              totals + 2 * i);
        }
}

/* The panel is free by now, and holds each band on its way out. */
static void store_block(const panels_job *work, const block *own) {
    for (int64_t row = 0; row < own->rows; row += BAND) {
        transpose_floats(own->totals + row * work->panel_outputs, BAND, own->outputs, BAND,
                         own->panel, own->outputs);
        for (int64_t i = 0; i < qp_min(BAND, own->rows - row); i++)
            store_results(work->job, own->first_row + row + i, own->first_output, (int)own->outputs,
                          own->panel + i * own->outputs);
    }
}

static qp_status block_task(void *context, int64_t number, int64_t end, qp_error *error) {
    (void)end;
    const panels_job *work = context;
    const qp_linear_job *job = work->job;
    block own = {.first_row = number / work->panels_across * BLOCK_ROWS,
                 .first_output = number % work->panels_across * work->panel_outputs,
                 .pitch = (job->inputs_first ? work->panel_outputs : work->panel_inputs) + PADDING};
    own.rows = qp_min(BLOCK_ROWS, job->rows - own.first_row);
    own.outputs = qp_min(work->panel_outputs, job->outputs - own.first_output);
    int64_t totals = qp_round_up(own.rows, BAND) * work->panel_outputs;
    int64_t panel = own.pitch * (job->inputs_first ? work->panel_inputs : work->panel_outputs);
    QP_SCOPED(qp_drop_memory) float *memory = qp_allocate((totals + panel) * sizeof *memory);
    if (!memory)
        return QP_FAIL_MEMORY(error);
    own.totals = memset(memory, 0, totals * sizeof *memory);
    own.panel = memory + totals;
    for (; own.first_input < job->inputs; own.first_input += work->panel_inputs) {
        own.inputs = qp_min(work->panel_inputs, job->inputs - own.first_input);
        decode_panel(job, &own);
        add_panel(work, &own);
    }
    store_block(work, &own);
    return QP_OK;
}

qp_status cpu_linear_by_panels(const qp_linear_job *job, const float *x, qp_error *error) {
    int64_t bands = qp_divide_up(job->rows, BAND);
    QP_SCOPED(qp_drop_memory) float *banded = qp_allocate(bands * BAND * job->inputs * sizeof *x);
    if (!banded)
        return QP_FAIL_MEMORY(error);
    /* Panels of about equal width, in a number that the threads can share evenly. Their width
     * changes no result. */
    int64_t widest = job->inputs_first ? 384 : 48;
    int64_t across = qp_round_up(qp_divide_up(job->outputs, widest), qp_thread_count());
    panels_job work = {
        job, x, banded, qp_round_up(qp_divide_up(job->outputs, across), 48), PANEL_WEIGHTS / widest,
        0};
    work.panels_across = qp_divide_up(job->outputs, work.panel_outputs);
    qp_parallel_for(bands, qp_divide_up(TASK_WEIGHTS / BAND, job->inputs), band_task, &work);
    return qp_parallel_try(qp_divide_up(job->rows, BLOCK_ROWS) * work.panels_across, 1, block_task,
                           &work, error);
}
