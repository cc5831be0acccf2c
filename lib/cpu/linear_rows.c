/* A few rows of floats times weights of any form, which are decoded a tile at a time. */
#include "cpu/linear.h"

typedef struct {
    const qp_linear_job *job;
    const float *x;
    float *partials; /* [tasks, rows, outputs], where the weights' rows are inputs */
} rows_job;

static float dot(const float *a, const float *b, int count) {
    enum { CHAINS = 4 };
    vfloat sums[CHAINS] = {0};
    int i = 0;
    for (; i + CHAINS * LANES <= count; i += CHAINS * LANES) {
        QP_UNROLL
        for (int c = 0; c < CHAINS; c++)
            sums[c] = vfloat_multiply_add(vfloat_load(a + i + c * LANES),
                                          vfloat_load(b + i + c * LANES), sums[c]);
    }
    float sum = vfloat_sum(sums[0] + sums[1] + (sums[2] + sums[3]));
    for (; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

static void outputs_task(void *context, int64_t begin, int64_t end) {
    const rows_job *work = context;
    const qp_linear_job *job = work->job;
    CACHE_ALIGNED float values[TILE];
    for (int64_t output = begin; output < end; output++) {
        float sums[FEW_ROWS] = {0};
        for (int64_t at = 0; at < job->inputs; at += TILE) {
            int count = (int)qp_min(TILE, job->inputs - at);
            cpu_decode_floats(job->weights, output * job->inputs + at, count, values);
            for (int row = 0; row < job->rows; row++)
                sums[row] += dot(values, work->x + row * job->inputs + at, count);
        }
        for (int row = 0; row < job->rows; row++)
            store_results(job, row, output, 1, &sums[row]);
    }
}

static void inputs_task(void *context, int64_t begin, int64_t end) {
    const rows_job *work = context;
    const qp_linear_job *job = work->job;
    float *own = work->partials + begin / inputs_per_task(job) * job->rows * job->outputs;
    memset(own, 0, job->rows * job->outputs * sizeof *own);
    CACHE_ALIGNED float values[TILE];
    for (int64_t input = begin; input < end; input++)
        for (int64_t at = 0; at < job->outputs; at += TILE) {
            int count = (int)qp_min(TILE, job->outputs - at);
            cpu_decode_floats(job->weights, input * job->outputs + at, count, values);
            for (int row = 0; row < job->rows; row++) {
                float activation = work->x[row * job->inputs + input];
                float *sums = own + row * job->outputs + at;
                for (int i = 0; i < count; i++)
                    sums[i] += activation * values[i];
            }
        }
}

qp_status cpu_linear_by_rows(const qp_linear_job *job, const float *x, qp_error *error) {
    rows_job work = {job, x, NULL};
    if (!job->inputs_first) {
        qp_parallel_for(job->outputs, qp_divide_up(TASK_WEIGHTS, job->inputs), outputs_task, &work);
        return QP_OK;
    }
    int64_t tasks = qp_divide_up(job->inputs, inputs_per_task(job)),
            each = job->rows * job->outputs;
    QP_SCOPED(qp_drop_memory)
    float *sums = work.partials = qp_allocate(tasks * each * sizeof *sums);
    if (!sums)
        return QP_FAIL_MEMORY(error);
    qp_parallel_for(job->inputs, inputs_per_task(job), inputs_task, &work);
    add_partials(sums, tasks, each);
    for (int row = 0; row < job->rows; row++)
        for (int64_t at = 0; at < job->outputs; at += TILE)
            store_results(job, row, at, (int)qp_min(TILE, job->outputs - at),
                          sums + row * job->outputs + at);
    return QP_OK;
}
