#ifndef QP_CONVERT_GGUF_H
#define QP_CONVERT_GGUF_H

#include "convert/source.h"

/* The companion file with all that precedes the tensors' data: typed metadata, names and types. */
#define QP_GGUF_HEADER_NAME "gguf.header"

/* A type has a dtype, or a layout of more than a name, or else cannot be kept exactly. */
typedef struct qp_gguf_type {
    qp_block_layout layout;
    qp_dtype dtype;
} qp_gguf_type;

/* NULL for an unknown number. */
const qp_gguf_type *qp_gguf_type_of(uint64_t number);
/* Lists the header that the source already holds, and gives the size of the whole file. */
qp_status qp_list_gguf_header(qp_source *source, int64_t *file_size, qp_error *error);

#endif
