#include "core/float_mode.h"
#include "ops/ops.h"

qp_status qp_dequantize(const qp_tensor *tensor, int64_t first, int64_t count, qp_dtype dtype,
                        void *out, qp_error *error) {
    if (!qp_dtype_is_wide_float(dtype))
        return QP_FAIL(error, QP_ERROR_TYPE,
                       "values decode to float16, bfloat16, float32 or float64, not %s",
                       qp_dtype_label(dtype));
    QP_TRY(qp_check_run(tensor, first, count, error));
    QP_DEFAULT_FLOAT_MODE();
    return qp_backend_of(tensor)->dequantize(tensor, first, count, dtype, out, error);
}
