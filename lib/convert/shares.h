/* How a model's bits are shared among its weights, with no calibration data. */
#ifndef QP_CONVERT_SHARES_H
#define QP_CONVERT_SHARES_H

#include "convert/source.h"

/* These two replace it, in a list with a width for each tensor. */
enum { QP_UNDECIDED = -1 };

void qp_share_planes(const qp_source *source, int bits, double *widths);
/* The mean over those tensors' elements is `bpw`. */
qp_status qp_share_size(const qp_source *source, double bpw, double *widths, qp_error *error);

#endif
