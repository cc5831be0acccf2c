/* Floats times packed weights: picks a way, by the rows and the form of the weights. */
#include "cpu/linear.h"

/* Whether one scale and bias cover each span of a stored row, and codes need no table. */
static bool suits_planes(const qp_tensor *weights) {
    const qp_grouping *groups = &weights->groups;
    int64_t columns = weights->shape.dims[1];
    return !weights->level_count && qp_tensor_bits(weights) <= 16 &&
           columns <= (int64_t)MOST_SPANS * SPAN &&
           (!groups->size ||
            (groups->columns == columns && (groups->size % SPAN == 0 || groups->shape[1] == 1)));
}

typedef struct {
    const qp_linear_job *job;
    bool rounds;
    float *out;
} widening;

static void widen_task(void *context, int64_t begin, int64_t end) {
    const widening *work = context;
    const qp_linear_job *job = work->job;
    for (int64_t row = begin; row < end; row++)
        for (int64_t done = 0; done < job->inputs; done += TILE) {
            int64_t at = row * job->inputs + done;
            int count = (int)qp_min(TILE, job->inputs - done);
            if (job->dtype == QP_FLOAT32)
                memcpy(work->out + at, (const float *)job->x + at, count * sizeof(float));
            else
                widen_halves((const uint16_t *)job->x + at, job->dtype, count, work->out + at);
            for (int i = 0; work->rounds && i < count; i += SPAN)
                round_activations(work->out + at + i, (int)qp_min(SPAN, count - i));
        }
}

qp_status cpu_linear(const qp_linear_job *job, qp_error *error) {
    bool by_planes = suits_planes(job->weights);
    /* Integers can only be summed where one scale covers neighbouring inputs. */
    bool by_bytes = by_planes && job->int8 && !job->inputs_first && job->rows <= 2 * FEW_ROWS &&
                    qp_tensor_bits(job->weights) <= 8;
    widening work = {job, job->int8 && !by_bytes, NULL};
    QP_SCOPED(qp_drop_memory) float *widened = NULL;
    if (work.rounds || job->dtype != QP_FLOAT32) {
        if (!(work.out = widened = qp_allocate(job->rows * job->inputs * sizeof(float))))
            return QP_FAIL_MEMORY(error);
        qp_parallel_for(job->rows, qp_divide_up(TASK_WEIGHTS, job->inputs), widen_task, &work);
    }
    const float *x = widened ? widened : job->x;
    if (job->rows > FEW_ROWS && !by_bytes)
        return cpu_linear_by_panels(job, x, error);
    return by_planes ? cpu_linear_by_planes(job, x, by_bytes, error)
                     : cpu_linear_by_rows(job, x, error);
}
