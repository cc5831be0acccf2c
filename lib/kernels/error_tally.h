/* Adds the errors of a run's groups to its rows, and those to the whole, in a fixed order. */
#ifndef QP_KERNELS_ERROR_TALLY_H
#define QP_KERNELS_ERROR_TALLY_H

#include "core/quantize_job.h"

QP_INLINE void add_sums(qp_square_sums *total, qp_square_sums part) {
    if (part.values == 0)
        return;
    if (total->values == 0 || part.exponent > total->exponent) {
        qp_square_sums smaller = *total;
        *total = part;
        part = smaller;
    }
    double factor = qp_times_power_of_two(1, 2 * (int)qp_min(part.exponent - total->exponent, 0));
    total->error += part.error * factor;
    total->values += part.values * factor;
}

/* The first and the last may be parts of rows. */
QP_INLINE int64_t rows_in_run(const qp_quantize_job *job) {
    int64_t per_row = job->groups.shape[1];
    return qp_divide_up(job->first_group % per_row + job->group_count, per_row);
}

/* Counted from the start of the run. */
QP_INLINE int64_t end_of_row(const qp_quantize_job *job, int64_t row) {
    return (row + 1) * job->groups.shape[1] - job->first_group % job->groups.shape[1];
}

/* `before` is the tally as the run found it. */
QP_INLINE qp_square_sums sum_row(const qp_quantize_job *job, int64_t row,
                                 const qp_error_tally *before) {
    qp_square_sums sums = row ? (qp_square_sums){0} : before->row;
    int64_t end = qp_min(end_of_row(job, row), job->group_count);
    for (int64_t i = qp_max(end_of_row(job, row - 1), 0); i < end; i++) {
        qp_group_error group = job->errors[i];
        add_sums(&sums,
                 (qp_square_sums){group.squared_error, group.squared_values, group.exponent});
    }
    return sums;
}

QP_INLINE void tally_row(const qp_quantize_job *job, int64_t row, qp_square_sums sums,
                         qp_error_tally *tally) {
    tally->row = sums;
    if (end_of_row(job, row) > job->group_count)
        return;
    tally->worst_row = fmax(tally->worst_row, qp_relative_error(sums));
    add_sums(&tally->whole, sums);
    tally->row = (qp_square_sums){0};
}

#endif
