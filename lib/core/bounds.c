#include "core/bounds.h"

static qp_wide product(qp_wide a, qp_wide b) {
    /* Each magnitude is at least 2^(length - 1), so the product passes the limit or fits. */
    if (a && b && qp_bit_length(a < 0 ? -a : a) + qp_bit_length(b < 0 ? -b : b) > 126)
        return (a < 0) == (b < 0) ? QP_UNBOUNDED : -QP_UNBOUNDED;
    return qp_wide_max(qp_wide_min(a * b, QP_UNBOUNDED), -QP_UNBOUNDED);
}

static qp_bounds between(qp_wide a, qp_wide b) {
    return (qp_bounds){qp_wide_min(a, b), qp_wide_max(a, b)};
}

qp_bounds qp_bounds_product(qp_bounds a, qp_bounds b) {
    return qp_bounds_union(between(product(a.low, b.low), product(a.low, b.high)),
                           between(product(a.high, b.low), product(a.high, b.high)));
}

static qp_wide power(qp_wide base, qp_wide exponent) {
    qp_wide result = 1;
    for (; exponent; exponent >>= 1, base = product(base, base))
        if (exponent & 1)
            result = product(result, base);
    return result;
}

qp_bounds qp_bounds_power(qp_bounds base, qp_bounds exponent) {
    /* The extremes come from the last exponent of each parity. Types always hold 0. */
    qp_bounds bounds = {0, exponent.low == 0};
    for (qp_wide last = qp_wide_max(exponent.high - 1, exponent.low); last <= exponent.high; last++)
        bounds = qp_bounds_union(bounds, between(power(base.low, last), power(base.high, last)));
    return bounds;
}
