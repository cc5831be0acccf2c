/* Finds columns that hold nearly the same value in every row.
 *
 * Such a column acts as a bias, and models can pair it with a huge activation, as GPT-2's embedding
 * does. Ordinary rounding would bury its small variation in noise, so its errors count for more. */
#ifndef QP_KERNELS_STEADY_COLUMNS_H
#define QP_KERNELS_STEADY_COLUMNS_H

#include "core/quantize_job.h"
#include "kernels/elements.h"

enum {
    /* A steady column's variance is this many times less than its square, and than its group's. */
    STEADINESS = 32,
    GREATEST_WEIGHT = 256
};

QP_INLINE double sampled(const qp_column_job *job, int row, int64_t column) {
    return load_float(job->values, row * job->row_step + column, job->dtype);
}

QP_INLINE double variance(const qp_column_job *job, int64_t column) {
    double origin = sampled(job, 0, column), sum = 0, squares = 0;
    for (int row = 1; row < QP_SAMPLED_ROWS; row++) {
        double difference = sampled(job, row, column) - origin;
        sum += difference;
        squares += difference * difference;
    }
    return (squares - sum * sum / QP_SAMPLED_ROWS) / QP_SAMPLED_ROWS;
}

/* Most columns change sign within a few rows. */
QP_INLINE bool keeps_its_sign(const qp_column_job *job, int64_t column) {
    double first = sampled(job, 0, column);
    for (int row = 1; row < QP_SAMPLED_ROWS; row++)
        if (!(sampled(job, row, column) * first > 0))
            return false;
    return true;
}

/* Only the steadiest column of a group gains, since its bias can be tuned to one value at no great
 * cost to the rest. */
QP_INLINE qp_steady_column weigh_group(const qp_column_job *job, int64_t group) {
    int64_t first = group * job->groups.size;
    int length = (int)qp_min(job->groups.size, job->groups.columns - first);
    qp_steady_column found = {0};
    bool any = false;
    for (int i = 0; !any && i < length; i++)
        any = keeps_its_sign(job, first + i);
    double least = INFINITY, total = 0;
    for (int i = 0; any && i < length; i++) {
        double spread = variance(job, first + i), value = sampled(job, 0, first + i);
        total += spread;
        if (spread * STEADINESS < value * value && spread < least &&
            keeps_its_sign(job, first + i)) {
            least = spread;
            found.position = i;
        }
    }
    if (least * STEADINESS < total / length)
        found.weight = (float)fmin(total / length / least / 8, (double)GREATEST_WEIGHT);
    return found;
}

#endif
