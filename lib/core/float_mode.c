#include "core/float_mode.h"

femode_t qp_float_mode_enter(void) {
    femode_t previous;
    fegetmode(&previous);
    fesetmode(FE_DFL_MODE);
    return previous;
}

void qp_float_mode_leave(const femode_t *previous) {
    fesetmode(previous);
}
