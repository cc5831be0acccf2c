/* The rules that turn a code into a value. They are macros in order to serve float and double,
 * scalars and vectors. The build forbids fused multiply-adds, so each step rounds. */
#ifndef QP_KERNELS_DECODE_H
#define QP_KERNELS_DECODE_H

#include "kernels/floats.h"

/* Adding minus zero changes nothing, not even a zero's sign, so it stands for an absent term. */
#define QP_ABSENT_TERM (-0.0)

/* A parameter that is one number, for decoding in a type whose largest value is `limit`. */
QP_INLINE double scalar_term(double value, bool is_scale, double limit) {
    return !is_scale && value == 0 ? QP_ABSENT_TERM : clamp_magnitude(value, limit);
}

#define QP_DECODE_WITHOUT_OFFSET(level, scale, bias) ((scale) * ((level) + (bias)))
#define QP_DECODE(level, scale, bias, offset)                                                      \
    (QP_DECODE_WITHOUT_OFFSET(level, scale, bias) + (offset))

/* The middle of the `span` = 2^dropped codes that a code stands for. */
#define QP_DROPPED_LEVEL(code, span) ((code) * (span) + ((span)-1) / 2)

#endif
