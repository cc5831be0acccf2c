/* The parts of the quantizers. */
#ifndef QP_OPS_QUANTIZER_H
#define QP_OPS_QUANTIZER_H

#include "ops/ops.h"

/* Samples come from this much of a tensor's start, which every kind of feed gives cheaply. */
enum { QP_SAMPLED_ELEMENTS = QP_SLAB_BYTES / sizeof(double) };

/* ---- The ways to quantize ---- */

qp_status qp_quantize_to_width(qp_feed *feed, const qp_quantize_options *options, qp_tensor **out,
                               qp_error *error);
qp_status qp_quantize_to_size(qp_feed *feed, const qp_quantize_options *options, qp_tensor **out,
                              qp_error *error);
/* Leaves `*out` NULL if the values cannot be stored without rounding. */
qp_status qp_quantize_exactly(qp_feed *feed, int bits, const qp_grouping *groups, qp_tensor **out,
                              qp_error *error);

/* ---- What they share ---- */

/* Moves a job on to its next run of groups, and reads their values. Start with a group_count of 0;
 * it is 0 again after the last run. */
qp_status qp_next_run(qp_feed *feed, qp_quantize_job *job, qp_error *error);
/* Runs the job on every group, or until a value does not suit its method. */
qp_status qp_encode_runs(qp_feed *feed, qp_quantize_job job, bool *encoded, qp_error *error);
/* Makes a tensor with the parameters that the job needs, and points the job at it. */
qp_status qp_allocate_quantized(qp_feed *feed, const qp_shape *shape, qp_quantize_job *job,
                                qp_tensor **out, qp_error *error);
/* Fills that tensor, and records its error. */
qp_status qp_encode_measuring(qp_feed *feed, qp_quantize_job job, const char *method,
                              qp_tensor *tensor, qp_error *error);
/* Fails with the reason why a pass met a value that is not finite. */
qp_status qp_blame_values(qp_feed *feed, qp_error *error);
/* Gives a qp_steady_column for each group of a row, or leaves `*out` NULL if there is none. */
qp_status qp_find_steady_columns(qp_feed *feed, qp_grouping groups, qp_storage **out,
                                 qp_error *error);

/* Gives a new tensor of unsigned codes a table of float32 or float64 from the host. */
qp_status qp_give_levels(qp_tensor *tensor, const void *levels, qp_dtype dtype, qp_error *error);

/* Shares the levels among the octaves. Returns false if they would be too far apart. */
bool qp_build_scale_grid(const qp_survey *survey, qp_scale_grid *grid);

#endif
