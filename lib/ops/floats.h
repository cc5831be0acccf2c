/* Steps on arrays of floats, made of primitives so that they run on any device. */
#ifndef QP_OPS_FLOATS_H
#define QP_OPS_FLOATS_H

#include "core/backend.h"

/* Refuses the first NaN or infinity, by its index. */
qp_status qp_check_finite(qp_feed *feed, qp_error *error);
/* A middle one of a sample from the feed's first `count` values, by their bit patterns. */
qp_status qp_typical_value(qp_feed *feed, int64_t count, double *out, qp_error *error);
/* Replaces finite floats with themselves or their negatives, in a type at least as wide. */
qp_status qp_convert_floats(qp_floats *floats, int64_t count, bool negates, qp_dtype dtype,
                            qp_error *error);

#endif
