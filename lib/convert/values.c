#include "convert/values.h"

#include <stdio.h>

static bool is_hdf5(const char *path) {
    QP_SCOPED(qp_stream_close) qp_stream file = {.path = path};
    char start[4];
    return qp_stream_open(&file, NULL) == QP_OK &&
           qp_stream_read(&file, 0, start, sizeof start, NULL) == QP_OK &&
           memcmp(start, "\211HDF", sizeof start) == 0;
}

qp_status qp_any_model_open(qp_any_model *model, const char *path, qp_error *error) {
    *model = (qp_any_model){.positions = json_object()};
    QP_TRY(is_hdf5(path) ? qp_file_open(path, &model->file, error)
                         : qp_source_open(path, &model->source, error));
    model->count =
        model->file ? qp_file_count(model->file, QP_TENSORS) : qp_source_count(model->source);
    for (size_t i = 0; i < model->count; i++) {
        const char *name = qp_any_model_name(model, i);
        if (json_object_get(model->positions, name))
            return QP_FAIL(error, QP_ERROR_FORMAT, QP_PATH ": the name " QP_NAME " is used twice",
                           path, name);
        if (json_object_set_new_nocheck(model->positions, name, json_integer((json_int_t)i)) != 0)
            return QP_FAIL_MEMORY(error);
    }
    return QP_OK;
}

void qp_any_model_drop(qp_any_model *model) {
    qp_file_free(model->file);
    qp_source_free(model->source);
    json_decref(model->positions);
}

const char *qp_any_model_name(const qp_any_model *model, size_t position) {
    return model->file ? qp_file_entry(model->file, QP_TENSORS, position)->name
                       : qp_source_at(model->source, position)->name;
}

static qp_status open_stored(qp_values *values, const qp_file *file, const qp_entry *entry,
                             qp_error *error) {
    qp_details details = {.size = sizeof details};
    QP_TRY(qp_file_details(file, entry, &details, error));
    QP_TRY(qp_shape_init(&values->shape, entry->ndim, entry->shape, error));
    bool is_decoded = entry->bits && qp_dtype_is_float(details.value_dtype);
    values->dtype =
        is_decoded && details.value_dtype != QP_FLOAT64 ? QP_FLOAT32 : details.value_dtype;
    values->stored_bytes = details.stored_bytes;
    return qp_cursor_open(file, entry, 0, &values->cursor, error);
}

static qp_status blame(const qp_values *values, qp_status status, qp_error *error) {
    if (status != QP_OK)
        qp_source_blame(values->input.tensor, error);
    return status;
}

qp_status qp_values_open(qp_values *values, const qp_any_model *model, size_t position,
                         qp_error *error) {
    if (model->file) {
        QP_TRY(open_stored(values, model->file, qp_file_entry(model->file, QP_TENSORS, position),
                           error));
    } else {
        const qp_source_tensor *tensor = qp_source_at(model->source, position);
        *values = (qp_values){tensor->shape, tensor->dtype, qp_stored_nbytes(tensor), NULL,
                              .buffer = NULL};
        QP_TRY(blame(values, qp_source_feed_open(&values->input, tensor, P_tmpdir, error), error));
    }
    values->buffer =
        qp_allocate(qp_min(values->shape.size, QP_CURSOR_STEP) * qp_dtype_size(values->dtype));
    return values->buffer ? QP_OK : QP_FAIL_MEMORY(error);
}

static qp_status decode_blocks(qp_values *values, int64_t first, int64_t count, qp_error *error) {
    qp_shape shape = qp_shape_of_vector(count);
    QP_TEMPORARY(piece);
    QP_TRY(qp_blocks_allocate(values->input.tensor->blocks, &shape, NULL, &piece, error));
    QP_TRY(qp_source_read_blocks(&values->input, first, count, piece, 0, error));
    return qp_dequantize(piece, 0, count, values->dtype, values->buffer, error);
}

qp_status qp_values_read(qp_values *values, int64_t first, int64_t count, const void **out,
                         qp_error *error) {
    *out = values->buffer;
    if (values->cursor)
        return qp_cursor_read(values->cursor, first, count, values->dtype, values->buffer, error);
    qp_feed *feed = &values->input.feed;
    return blame(values,
                 values->input.tensor->blocks ? decode_blocks(values, first, count, error)
                                              : feed->read(feed, first, count, out, error),
                 error);
}

void qp_values_drop(qp_values *values) {
    qp_cursor_drop(&values->cursor);
    qp_source_feed_close(&values->input);
    free(values->buffer);
}
