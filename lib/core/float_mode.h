/* Other libraries turn on flush-to-zero for a whole thread, which would change our results. */
#ifndef QP_CORE_FLOAT_MODE_H
#define QP_CORE_FLOAT_MODE_H

#include "core/common.h"

#include <fenv.h>

/* Sets the default mode, and returns the previous one. */
femode_t qp_float_mode_enter(void);
void qp_float_mode_leave(const femode_t *previous);

#define QP_DEFAULT_FLOAT_MODE()                                                                    \
    QP_SCOPED(qp_float_mode_leave)                                                                 \
    __attribute__((unused)) femode_t callers_mode = qp_float_mode_enter()

#endif
