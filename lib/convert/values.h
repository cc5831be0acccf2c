/* Any readable model, ours or foreign, as decoded values. */
#ifndef QP_CONVERT_VALUES_H
#define QP_CONVERT_VALUES_H

#include "convert/source.h"
#include "store/store.h"

typedef struct qp_any_model {
    qp_file *file; /* one of these two */
    qp_source *source;
    json_t *positions; /* by name */
    size_t count;
} qp_any_model;

/* Drop each of these even after a failure. */
qp_status qp_any_model_open(qp_any_model *model, const char *path, qp_error *error);
void qp_any_model_drop(qp_any_model *model);
const char *qp_any_model_name(const qp_any_model *model, size_t position);

typedef struct qp_values {
    qp_shape shape;
    qp_dtype dtype;
    int64_t stored_bytes;

    qp_cursor *cursor; /* or else the input */
    qp_source_feed input;
    void *buffer;
} qp_values;

qp_status qp_values_open(qp_values *values, const qp_any_model *model, size_t position,
                         qp_error *error);
/* Reads in order, in steps of QP_CURSOR_STEP. The result is valid until the next read. */
qp_status qp_values_read(qp_values *values, int64_t first, int64_t count, const void **out,
                         qp_error *error);
void qp_values_drop(qp_values *values);

#endif
