/* The parts of the fixed-width quantizer. */
#ifndef QP_OPS_QUANTIZER_H
#define QP_OPS_QUANTIZER_H

#include "ops/ops.h"

enum {
    /* The most groups in one run, which bounds the memory for their errors. */
    QP_RUN_GROUPS = 1 << 17,
    /* Samples come from this much of a tensor's start, which every kind of feed gives cheaply. */
    QP_SAMPLED_ELEMENTS = QP_SLAB_BYTES / sizeof(double)
};

/* Moves a job on to its next run of groups, and reads their values. Start with a group_count of 0;
 * it is 0 again after the last run. */
qp_status qp_next_run(qp_feed *feed, qp_quantize_job *job, qp_error *error);

/* Leaves `*out` NULL if the values cannot be stored without rounding. */
qp_status qp_quantize_exactly(qp_feed *feed, int bits, const qp_grouping *groups, qp_tensor **out,
                              qp_error *error);

/* Gives an entry for each group of a row, to be freed, or leaves `*out` NULL if none is steady. */
qp_status qp_find_steady_columns(qp_feed *feed, const qp_grouping *groups, qp_steady_column **out,
                                 qp_error *error);

/* Shares the levels among the octaves. Returns false if they would be too far apart. */
bool qp_build_scale_grid(const qp_survey *survey, qp_scale_grid *grid);

#endif
