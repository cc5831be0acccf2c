/* Walks through a stored tensor, holding a piece of it at a time. */
#include "core/backend.h"
#include "store/reader.h"
#include "store/store.h"

/* Small enough to be used while it is still in the cache. */
enum { VALUE_BYTES = 4 << 20 };

qp_status qp_file_read_values(const qp_file *file, const qp_entry *entry, int max_bits,
                              qp_dtype dtype, qp_value_user *use, void *context, qp_error *error) {
    QP_OPEN_TENSOR(tensor);
    qp_reading how = {.backend = qp_cpu_backend()};
    QP_TRY(qp_blame_entry(qp_tensor_open(file, entry, &tensor, error), file, entry, error));
    QP_TRY(qp_blame_entry(qp_node_planes_over(tensor.stored, max_bits, &how.skipped_planes, error),
                          file, entry, error));
    int64_t size = (int64_t)qp_dtype_size(dtype), most = qp_min(VALUE_BYTES / size, entry->size);
    QP_SCOPED(qp_drop_memory) void *values = qp_allocate(most * size);
    if (!values)
        return QP_FAIL_MEMORY(error);
    QP_TEMPORARY(window);
    for (int64_t first = 0, window_end = 0, count; first < entry->size; first += count) {
        if (first == window_end) {
            window_end = qp_min(first + qp_node_piece(tensor.stored), entry->size);
            qp_tensor_drop(&window);
            if (entry->bits)
                QP_TRY(qp_blame_entry(qp_node_read_window(tensor.stored, how, first,
                                                          window_end - first, &window, error),
                                      file, entry, error));
        }
        count = qp_min(most, window_end - first);
        qp_status status =
            !window ? qp_node_read_elements(tensor.stored, how.backend, first, count, values, error)
                    : (qp_dtype_is_float(dtype) ? qp_dequantize : qp_unpack)(window, first, count,
                                                                             dtype, values, error);
        QP_TRY(qp_blame_entry(status, file, entry, error));
        QP_TRY(use(context, first, count, values, error));
    }
    return QP_OK;
}

const char *qp_file_path(const qp_file *file) {
    return file->path;
}
