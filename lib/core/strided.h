/* Host arrays with any strides and byte order. Both calls take a checked array. */
#ifndef QP_CORE_STRIDED_H
#define QP_CORE_STRIDED_H

#include "core/common.h"

/* Row-major without gaps, little-endian and aligned. */
bool qp_array_is_plain(const qp_array *array);
/* Copies `count` elements, from row-major position `first` on, into that plain form. */
void qp_copy_strided(const qp_array *array, int64_t first, int64_t count, void *out);

#endif
