/* The step between planes and codes. The includer defines `vword`. */
#ifndef QP_KERNELS_EXCHANGE_H
#define QP_KERNELS_EXCHANGE_H

#include "core/common.h"

/* Cuts `count` words, a power of two, into fields of `width` bits. In each `count` fields, field i
 * of word j becomes field j of word i. */
QP_INLINE void exchange_words(vword *words, int count, int width) {
    QP_UNROLL
    for (int round = 0; round < 4; round++) {
        int step = 1 << round, shift = step * width;
        if (step >= count)
            break;
        uint64_t low = UINT64_MAX / ((UINT64_C(1) << shift) + 1);
        QP_UNROLL
        for (int pair = 0; pair < count / 2; pair++) {
            int i = pair + pair / step * step;
            vword differing = (words[i] >> shift ^ words[i + step]) & low;
            words[i + step] ^= differing;
            words[i] ^= differing << shift;
        }
    }
}

QP_INLINE void exchange_eight(vword words[8], int width) {
    exchange_words(words, 8, width);
}

#endif
