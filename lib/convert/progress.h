#ifndef QP_CONVERT_PROGRESS_H
#define QP_CONVERT_PROGRESS_H

#include <qplanes/convert.h>

#include "core/error.h"

/* Counts elements done, and asks the caller whether to go on. */
typedef struct qp_meter {
    qp_progress progress;
    double done, total;
} qp_meter;

QP_INLINE qp_status qp_meter_report(const qp_meter *meter, const char *tensor, double more,
                                    qp_error *error) {
    double share = meter->total > 0 ? (meter->done + more) / meter->total : 1;
    if (meter->progress.report && !meter->progress.report(meter->progress.context, tensor, share))
        return QP_FAIL(error, QP_ERROR_CANCELLED, "interrupted");
    return QP_OK;
}

#endif
