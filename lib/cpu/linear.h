/* What the ways to multiply floats by packed weights share. */
#ifndef QP_CPU_LINEAR_H
#define QP_CPU_LINEAR_H

#include "cpu/cpu.h"
#include "kernels/decode.h"
#include "kernels/half_floats.h"
#include "kernels/linear.h"

#define cpu_linear_by_planes ON_TARGET(linear_by_planes)
#define cpu_linear_by_rows ON_TARGET(linear_by_rows)
#define cpu_linear_by_panels ON_TARGET(linear_by_panels)
#define cpu_joined_parameters ON_TARGET(joined_parameters)

enum {
    /* The most activation rows that take one pass each over weights that stay in the cache. */
    FEW_ROWS = 10,
    /* The most spans in a stored row that cpu_linear_by_planes takes. */
    MOST_SPANS = 2048,
    TASK_WEIGHTS = 1 << 17
};

/* Each takes the activations as floats. With `by_bytes` it rounds them itself. */
qp_status cpu_linear_by_planes(const qp_linear_job *job, const float *x, bool by_bytes,
                               qp_error *error);
qp_status cpu_linear_by_rows(const qp_linear_job *job, const float *x, qp_error *error);
qp_status cpu_linear_by_panels(const qp_linear_job *job, const float *x, qp_error *error);

/* For each group, the bits of its scale, with the code of any nested bias in QP_SPARE_SCALE_BITS.
 * They last as long as the weights. NULL if the parameters have another form. */
const uint32_t *cpu_joined_parameters(const qp_tensor *weights);

/* Where the weights' rows are inputs, each task sums this many. It depends on the shape alone. */
QP_INLINE int64_t inputs_per_task(const qp_linear_job *job) {
    enum { MOST_TASKS = 32, LEAST_INPUTS = 64 };
    int64_t least = qp_max(qp_divide_up(TASK_WEIGHTS, job->outputs), LEAST_INPUTS);
    return qp_round_up(qp_max(least, qp_divide_up(job->inputs, MOST_TASKS)), 8);
}

/* Adds the bias to some sums of one row, and stores them. */
QP_INLINE void store_results(const qp_linear_job *job, int64_t row, int64_t first, int count,
                             float *sums) {
    if (job->bias && job->bias_dtype == QP_FLOAT32)
        for (int i = 0; i < count; i++)
            sums[i] += ((const float *)job->bias)[first + i];
    else if (job->bias)
        for (int i = 0; i < count; i++)
            sums[i] += (float)load_float(job->bias, first + i, job->bias_dtype);
    int64_t at = row * job->outputs + first;
    if (job->dtype == QP_FLOAT32) {
        memcpy((float *)job->out + at, sums, count * sizeof(float));
        return;
    }
    for (int i = 0; i < count; i++)
        sums[i] = ready_to_narrow(sums[i], job->dtype);
    narrow_halves(sums, job->dtype, count, (uint16_t *)job->out + at);
}

/* Adds each task's sums to the first's. */
QP_INLINE void add_partials(float *sums, int64_t tasks, int64_t each) {
    for (int64_t task = 1; task < tasks; task++)
        for (int64_t i = 0; i < each; i++)
            sums[i] += sums[task * each + i];
}

#endif
