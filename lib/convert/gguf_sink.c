/* Gives an imported GGUF file back, if the model still agrees with its header. */
#include "convert/gguf.h"
#include "convert/sink.h"

static qp_status check_metadata(const qp_source *original, json_t *metadata, qp_error *error) {
    const char *key;
    json_t *text;
    json_object_foreach(metadata, key, text) {
        if (!json_equal(text, json_object_get(original->metadata, key)))
            return QP_FAIL(error, QP_ERROR_ARGUMENT,
                           "metadata " QP_NAME " was added or changed after the import", key);
    }
    if (json_object_size(metadata) != json_object_size(original->metadata))
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "metadata was removed after the import");
    return QP_OK;
}

static qp_status place(const qp_file *file, const qp_source_tensor *original, qp_sink_tensor *out,
                       qp_error *error) {
    const qp_entry *entry;
    if (qp_file_find(file, QP_TENSORS, original->name, &entry, NULL) != QP_OK)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "it was removed after the import");
    qp_shape shape;
    QP_TRY(qp_shape_init(&shape, entry->ndim, entry->shape, error));
    if (!qp_shape_equal(&shape, &original->shape) || entry->dtype != original->dtype ||
        !entry->bits != !original->blocks)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "it is no longer %s of the shape %s",
                       original->blocks ? original->blocks->name : qp_dtype_name(original->dtype),
                       qp_shape_format(&original->shape).text);
    *out = (qp_sink_tensor){entry, original->dtype, original->offset, original->blocks};
    return QP_OK;
}

qp_status qp_lay_out_gguf(const qp_file *file, qp_sink_tensor *tensors, json_t *metadata,
                          qp_buffer *header, int64_t *file_size, qp_error *error) {
    const qp_entry *stored;
    if (qp_file_find(file, QP_FILES, QP_GGUF_HEADER_NAME, &stored, NULL) != QP_OK)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "the model was not imported from GGUF");
    QP_SCOPED(qp_source_drop) qp_source *original = NULL;
    QP_TRY(qp_source_new(&original, error));
    qp_buffer *held = &original->gguf_header;
    *held = (qp_buffer){qp_allocate(stored->size), stored->size, stored->size, false};
    if (!held->bytes)
        return QP_FAIL_MEMORY(error);
    QP_TRY(qp_file_read(file, stored, NULL, held->bytes, held->size, error));
    QP_TRY(qp_list_gguf_header(original, file_size, error));
    QP_TRY(check_metadata(original, metadata, error));
    size_t count = qp_file_count(file, QP_TENSORS);
    if (count != qp_source_count(original))
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "it has %zu tensors, and was imported with %zu",
                       count, qp_source_count(original));
    for (size_t i = 0; i < count; i++)
        QP_TRY_IN(place(file, qp_source_at(original, i), &tensors[i], error), error,
                  "tensor " QP_NAME, qp_source_at(original, i)->name);
    *header = *held;
    *held = (qp_buffer){0};
    return QP_OK;
}
