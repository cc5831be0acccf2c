/* A format to export to. It decides where each tensor's bytes go, and export.c puts them there. */
#ifndef QP_CONVERT_SINK_H
#define QP_CONVERT_SINK_H

#include <qplanes/file.h>

#include "convert/blocks.h"
#include "core/memory.h"

#include <jansson.h>

typedef struct qp_sink_tensor {
    const qp_entry *entry;
    qp_dtype dtype;
    int64_t offset;                /* in the file; set by the format */
    const qp_block_layout *blocks; /* if it is written as codes */
} qp_sink_tensor;

/* Sets the offsets, and gives the bytes that begin the file. */
qp_status qp_lay_out_safetensors(qp_sink_tensor *tensors, size_t count, json_t *metadata,
                                 qp_buffer *header, qp_error *error);
/* Fills in all of the tensors, as the header that was imported lists them. */
qp_status qp_lay_out_gguf(const qp_file *file, qp_sink_tensor *tensors, json_t *metadata,
                          qp_buffer *header, int64_t *file_size, qp_error *error);

#endif
