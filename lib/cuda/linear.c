#include "cuda/launch.h"

/* Enough to fill a large GPU, and few enough parts that adding them up stays cheap. */
enum { BUSY_THREADS = 1 << 18, MOST_PARTS = 256, LEAST_INPUTS = 16 };

qp_status qp_cuda_linear(const qp_linear_job *job, qp_error *error) {
    linear_arguments a = {*job, qp_cuda_describe(job->weights), .parts = 1};
    a.by_blocks = qp_cuda_decodes_by_blocks(job->weights, 0, QP_FLOAT32) &&
                  job->weights->shape.dims[1] % SPAN == 0;
    int64_t threads = job->inputs_first ? job->rows * spans_in(job->outputs)
                                        : qp_divide_up(job->rows, ROWS_AT_ONCE) * job->outputs;
    int64_t most =
        job->inputs_first ? qp_divide_up(job->inputs, LEAST_INPUTS) : spans_in(job->inputs);
    /* Eight neighbouring spans of a plane are one sector of memory. */
    int64_t wanted = qp_round_up(qp_divide_up(BUSY_THREADS, threads), job->inputs_first ? 1 : 8);
    a.parts = qp_min(qp_min(wanted, most), MOST_PARTS);
    int64_t spans = job->rows * spans_in(job->inputs), results = job->rows * job->outputs;
    SCRATCH(memory);
    QP_TRY(qp_cuda_allocate((spans * SPAN + a.parts * results) * sizeof(float), &memory, error));
    a.x = memory.bytes;
    a.partials = a.x + spans * SPAN;
    QP_TRY(LAUNCH(widen_activations, &a, spans));
    QP_TRY(job->inputs_first ? LAUNCH(sum_inputs, &a, threads * a.parts)
                             : LAUNCH(sum_outputs, &a, threads * a.parts));
    return LAUNCH(store_results, &a, results);
}
