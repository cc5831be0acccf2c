#include "core/spill.h"

#include "core/io.h"

enum { LARGEST_IN_MEMORY = 32 << 20 };

void qp_spill_evict(qp_spill *spill) {
    for (size_t i = 0; i < QP_COUNT(spill->parts); i++) {
        qp_storage_evict(spill->parts[i]);
        if (spill->parts[i] && spill->parts[i]->references == 1) {
            qp_storage_release(spill->parts[i]);
            spill->parts[i] = NULL;
        }
    }
}

qp_status qp_spill_storage(qp_spill *spill, const qp_backend *backend, size_t nbytes,
                           qp_storage **out, qp_error *error) {
    if (!spill || nbytes <= LARGEST_IN_MEMORY)
        return qp_storage_new(backend, nbytes, out, error);
    qp_spill_evict(spill);
    qp_storage **place = spill->parts;
    while (*place)
        place++;
    QP_SCOPED(qp_close_descriptor) int descriptor = -1;
    QP_TRY(qp_open_scratch(spill->folder, (int64_t)nbytes + 2 * QP_STORAGE_MARGIN, &descriptor,
                           error));
    QP_TRY(qp_storage_map(descriptor, QP_STORAGE_MARGIN, nbytes, true, out, error));
    qp_storage_retain(*place = *out);
    return QP_OK;
}

void qp_spill_drop(qp_spill *spill) {
    for (size_t i = 0; i < QP_COUNT(spill->parts); i++)
        qp_storage_release(spill->parts[i]);
}
