/* What the files of this layer, and the layers above it, share. */
#ifndef QP_OPS_OPS_H
#define QP_OPS_OPS_H

#include <qplanes/codec.h>

#include "core/backend.h"
#include "core/feed.h"

qp_status qp_check_sign(qp_sign sign, qp_error *error);
qp_status qp_pack_feed(qp_feed *feed, int bits, qp_sign sign, qp_tensor **out, qp_error *error);
qp_status qp_check_run(const qp_tensor *tensor, int64_t first, int64_t count, qp_error *error);

/* In a smaller tensor, a file's fixed costs would crowd out the codes, so no size is enforced. */
enum { QP_LEAST_SIZED_ELEMENTS = 4096 };

/* Checks the options, and fills in their defaults. */
qp_status qp_read_quantize_options(const qp_quantize_options *given, qp_quantize_options *out,
                                   qp_error *error);
/* Takes options from qp_read_quantize_options. */
qp_status qp_quantize_feed(qp_feed *feed, const qp_quantize_options *options, qp_tensor **out,
                           qp_error *error);
/* The bytes that a tensor on the CPU would take in a file. The store defines this. */
qp_status qp_stored_size(const qp_tensor *tensor, qp_compression compression, int64_t *out,
                         qp_error *error);

#endif
