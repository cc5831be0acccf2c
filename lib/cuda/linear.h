/* Floats times packed weights. A thread decodes spans of 32 weights in its registers and leaves
 * partial sums, which a second kernel adds up in a fixed order. */
#ifndef QP_CUDA_LINEAR_H
#define QP_CUDA_LINEAR_H

#include "cuda/decode.h"

#include "kernels/linear.h"

/* The rows of activations that share one decoding of a span, where its weights have one output. */
enum { ROWS_AT_ONCE = 4 };

typedef struct {
    qp_linear_job job;
    dequantize_arguments weights;
    bool by_blocks;
    float *x;        /* [rows, spans of inputs, SPAN], padded with zeros */
    int64_t parts;   /* of each result */
    float *partials; /* [parts, rows, outputs] */
} linear_arguments;

QP_INLINE int64_t spans_in(int64_t count) {
    return qp_divide_up(count, SPAN);
}

QP_INLINE void widen_activations_thread(const linear_arguments *a, int64_t thread) {
    int64_t inputs = a->job.inputs, at = thread % spans_in(inputs) * SPAN;
    int64_t first = thread / spans_in(inputs) * inputs + at;
    float *out = a->x + thread * SPAN;
    for (int i = 0; i < SPAN; i++)
        out[i] = at + i < inputs ? (float)load_float(a->job.x, first + i, a->job.dtype) : 0;
    if (a->job.int8)
        round_activations(out, SPAN);
}

/* The values from `first` on, and zeros after `count`. */
QP_INLINE void decode_span(const linear_arguments *a, int64_t first, int64_t count, float *values) {
    if (a->by_blocks) {
        decode_block(&a->weights, first, FLT_MAX, values);
        return;
    }
    float decoded[SPAN];
    QP_KEEP_LOOP
    for (int i = 0; i < SPAN; i++)
        decoded[i] = i < count ? decode_element(&a->weights, first + i, FLT_MAX) : 0;
    QP_UNROLL
    for (int i = 0; i < SPAN; i++)
        values[i] = decoded[i];
}

/* Neighbouring threads take neighbouring spans of a row of weights. */
QP_INLINE void sum_outputs_thread(const linear_arguments *a, int64_t thread) {
    const qp_linear_job *job = &a->job;
    int64_t part = thread % a->parts, output = thread / a->parts % job->outputs;
    int64_t first_row = thread / a->parts / job->outputs * ROWS_AT_ONCE,
            spans = spans_in(job->inputs);
    float sums[ROWS_AT_ONCE] = {0};
    for (int64_t span = part; span < spans; span += a->parts) {
        float values[SPAN];
        decode_span(a, output * job->inputs + span * SPAN, job->inputs - span * SPAN, values);
        QP_UNROLL
        for (int row = 0; row < ROWS_AT_ONCE; row++) {
            if (first_row + row >= job->rows)
                break;
            const float *x = a->x + ((first_row + row) * spans + span) * SPAN;
            QP_UNROLL
            for (int i = 0; i < SPAN; i++)
                sums[row] = fmaf(values[i], x[i], sums[row]);
        }
    }
    QP_UNROLL
    for (int row = 0; row < ROWS_AT_ONCE; row++)
        if (first_row + row < job->rows)
            a->partials[(part * job->rows + first_row + row) * job->outputs + output] = sums[row];
}

/* The same where the weights' rows are inputs. */
QP_INLINE void sum_inputs_thread(const linear_arguments *a, int64_t thread) {
    const qp_linear_job *job = &a->job;
    int64_t spans = spans_in(job->outputs), at = thread % spans * SPAN;
    int64_t row = thread / spans % job->rows, part = thread / spans / job->rows;
    float sums[SPAN] = {0};
    for (int64_t input = part; input < job->inputs; input += a->parts) {
        float values[SPAN], activation = a->x[row * spans_in(job->inputs) * SPAN + input];
        decode_span(a, input * job->outputs + at, job->outputs - at, values);
        QP_UNROLL
        for (int i = 0; i < SPAN; i++)
            sums[i] = fmaf(values[i], activation, sums[i]);
    }
    QP_UNROLL
    for (int i = 0; i < SPAN; i++)
        if (at + i < job->outputs)
            a->partials[(part * job->rows + row) * job->outputs + at + i] = sums[i];
}

QP_INLINE void store_results_thread(const linear_arguments *a, int64_t thread) {
    const qp_linear_job *job = &a->job;
    float sum = 0;
    for (int64_t part = 0; part < a->parts; part++)
        sum += a->partials[part * job->rows * job->outputs + thread];
    if (job->bias)
        sum += (float)load_float(job->bias, thread % job->outputs, job->bias_dtype);
    store_element(job->out, thread, job->dtype == QP_FLOAT32 ? 4 : 2,
                  pattern_of(ready_to_narrow(sum, job->dtype), job->dtype));
}

#endif
