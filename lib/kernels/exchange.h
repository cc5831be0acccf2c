/* The step between planes and codes. The includer defines `vword`. */
#ifndef QP_KERNELS_EXCHANGE_H
#define QP_KERNELS_EXCHANGE_H

#include "core/common.h"

/* Cuts eight words into fields of `width` bits. In each eight fields, field i of word j becomes
 * field j of word i. */
QP_INLINE void exchange_eight(vword words[8], int width) {
    QP_UNROLL
    for (int round = 0; round < 3; round++) {
        int step = 1 << round, shift = step * width;
        uint64_t low = UINT64_MAX / ((UINT64_C(1) << shift) + 1);
        QP_UNROLL
        for (int i = 0; i < 8; i++) {
            if (i & step)
                continue;
            vword a = words[i], b = words[i + step];
            words[i] = (a & low) | (b & low) << shift;
            words[i + step] = (a >> shift & low) | (b & ~low);
        }
    }
}

#endif
