/* Arrays with any strides and byte order. The calls take a checked array. */
#ifndef QP_CORE_STRIDED_H
#define QP_CORE_STRIDED_H

#include "core/common.h"

/* The axes that remain once neighbours are merged. Axis 0 is the innermost: a line. */
typedef struct {
    int ndim;
    int64_t dims[QP_MAX_RANK + 1], strides[QP_MAX_RANK + 1];
} qp_array_layout;

qp_array_layout qp_merge_array_axes(const qp_array *array);

/* In bytes. */
QP_INLINE int64_t qp_element_offset(const qp_array_layout *layout, int64_t element) {
    int64_t offset = 0;
    for (int axis = 0; axis < layout->ndim; axis++) {
        offset += element % layout->dims[axis] * layout->strides[axis];
        element /= layout->dims[axis];
    }
    return offset;
}

/* Row-major without gaps, little-endian and aligned. */
bool qp_array_is_plain(const qp_array *array);
/* Copies `count` elements of a host array, from row-major position `first` on, into that form. */
void qp_copy_strided(const qp_array *array, int64_t first, int64_t count, void *out);

#endif
