/* The parts of the fixed-width quantizer. */
#ifndef QP_OPS_QUANTIZER_H
#define QP_OPS_QUANTIZER_H

#include "ops/ops.h"

/* Runs the job on every group, or until a value does not suit its method. */
qp_status qp_encode_runs(qp_feed *feed, qp_quantize_job job, bool *encoded, qp_error *error);

/* Leaves `*out` NULL if the values cannot be stored without rounding. */
qp_status qp_quantize_exactly(qp_feed *feed, int bits, const qp_grouping *groups, qp_tensor **out,
                              qp_error *error);

/* Gives a new tensor of unsigned codes a table of float32 or float64 from the host. */
qp_status qp_give_levels(qp_tensor *tensor, const void *levels, qp_dtype dtype, qp_error *error);

/* Shares the levels among the octaves. Returns false if they would be too far apart. */
bool qp_build_scale_grid(const qp_survey *survey, qp_scale_grid *grid);

#endif
