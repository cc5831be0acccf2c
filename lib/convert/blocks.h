/* Quantized blocks of bytes, as in GGUF. A layout is data, which says where each bit lies. */
#ifndef QP_CONVERT_BLOCKS_H
#define QP_CONVERT_BLOCKS_H

#include "core/tensor.h"

/* `width` bits of each of `count` codes. A run of codes takes one byte each. The next run lies in
 * higher bits of the same bytes, until those hold `per_byte` runs. */
typedef struct qp_bit_field {
    int byte, count, width, run, per_byte;
    int shift;         /* of the first run, in its bytes */
    int first, to_bit; /* the first code, and where in each the bits go */
} qp_bit_field;

/* Absent, or one float16 in each block, or codes of its own. */
typedef struct qp_block_parameter {
    bool is_half, negated;
    int byte;
    const struct qp_block_tensor *nested;
} qp_block_parameter;

/* What one block holds of a tensor. */
typedef struct qp_block_tensor {
    int count, bits;
    bool is_signed;
    double bias;
    float (*level)(int code);
    int overflows_from; /* a code that gives values past float32's range, or 0 */
    qp_bit_field fields[3];
    qp_block_parameter params[QP_ROLE_END];
} qp_block_tensor;

typedef struct qp_block_layout {
    const char *name;
    int nbytes;
    qp_block_tensor tensor;
} qp_block_layout;

QP_INLINE int64_t qp_blocks_nbytes(const qp_block_layout *layout, int64_t elements) {
    return elements / layout->tensor.count * layout->nbytes;
}

/* A tensor to be filled from blocks. Its last axis must be whole blocks. `spill` may be NULL. */
qp_status qp_blocks_allocate(const qp_block_layout *layout, const qp_shape *shape, qp_spill *spill,
                             qp_tensor **out, qp_error *error);
/* Both take whole blocks, which hold `count` elements from `first` on. */
qp_status qp_blocks_read(const qp_block_layout *layout, const void *blocks, int64_t first,
                         int64_t count, qp_tensor *tensor, qp_error *error);
/* It refuses a tensor of any other form than qp_blocks_allocate gives. */
qp_status qp_blocks_write(const qp_block_layout *layout, const qp_tensor *tensor, int64_t first,
                          int64_t count, void *blocks, qp_error *error);

#endif
