/* In place of this layer, in a build without files. */
#include "ops/ops.h"

qp_status qp_stored_size(const qp_tensor *tensor, qp_compression compression, int64_t *out,
                         qp_error *error) {
    (void)tensor, (void)compression;
    *out = 0;
    return QP_FAIL(error, QP_ERROR_ARGUMENT,
                   "this build of qplanes has no files, so it cannot quantize to a size on disk");
}
