/* Walks through a stored tensor, holding a piece of it at a time. */
#include "core/backend.h"
#include "store/reader.h"
#include "store/store.h"

struct qp_cursor {
    const qp_file *file;
    const qp_entry *entry;
    qp_open_tensor tensor;
    qp_reading how;
    qp_tensor *window;
    int64_t window_end;
};

qp_status qp_cursor_open(const qp_file *file, const qp_entry *entry, int max_bits, qp_cursor **out,
                         qp_error *error) {
    qp_cursor *cursor = *out = calloc(1, sizeof *cursor);
    if (!cursor)
        return QP_FAIL_MEMORY(error);
    *cursor = (qp_cursor){file, entry, .how.backend = qp_cpu_backend()};
    qp_status status = qp_tensor_open(file, entry, &cursor->tensor, error);
    if (status == QP_OK)
        status = qp_node_planes_over(cursor->tensor.stored, max_bits, &cursor->how.skipped_planes,
                                     error);
    return qp_blame_entry(status, file, entry, error);
}

qp_status qp_cursor_window(qp_cursor *cursor, int64_t first, const qp_tensor **out,
                           qp_error *error) {
    const qp_stored_node *stored = cursor->tensor.stored;
    if (first >= cursor->window_end) {
        qp_tensor_free(qp_tensor_take(&cursor->window));
        int64_t count = qp_min(qp_node_piece(stored), cursor->entry->size - first);
        qp_status status =
            qp_node_read_window(stored, cursor->how, first, count, &cursor->window, error);
        QP_TRY(qp_blame_entry(status, cursor->file, cursor->entry, error));
        cursor->window_end = first + count;
    }
    *out = cursor->window;
    return QP_OK;
}

qp_status qp_cursor_read(qp_cursor *cursor, int64_t first, int64_t count, qp_dtype dtype, void *out,
                         qp_error *error) {
    const qp_tensor *window = NULL;
    if (cursor->entry->bits)
        QP_TRY(qp_cursor_window(cursor, first, &window, error));
    qp_status status = window ? (qp_dtype_is_float(dtype) ? qp_dequantize : qp_unpack)(
                                    window, first, count, dtype, out, error)
                              : qp_node_read_elements(cursor->tensor.stored, cursor->how.backend,
                                                      first, count, out, error);
    return qp_blame_entry(status, cursor->file, cursor->entry, error);
}

void qp_cursor_drop(qp_cursor **cursor) {
    if (!*cursor)
        return;
    qp_tensor_free((*cursor)->window);
    qp_tensor_close(&(*cursor)->tensor);
    free(*cursor);
}

const char *qp_file_path(const qp_file *file) {
    return file->path;
}
