#include "core/storage.h"

#include "core/backend.h"

qp_status qp_storage_new(const qp_backend *backend, size_t nbytes, qp_storage **out,
                         qp_error *error) {
    qp_storage *storage = malloc(sizeof *storage);
    uint8_t *bytes = storage ? backend->allocate(nbytes + 2 * QP_STORAGE_MARGIN) : NULL;
    if (!bytes) {
        free(storage);
        return QP_FAIL(error, QP_ERROR_MEMORY, "out of memory for %zu bytes", nbytes);
    }
    *storage = (qp_storage){backend, bytes + QP_STORAGE_MARGIN, nbytes, 1, false};
    *out = storage;
    return QP_OK;
}

void qp_storage_retain(qp_storage *storage) {
    if (storage)
        atomic_fetch_add(&storage->references, 1);
}

void qp_storage_release(qp_storage *storage) {
    if (storage && atomic_fetch_sub(&storage->references, 1) == 1) {
        storage->backend->release(storage->bytes - QP_STORAGE_MARGIN);
        free(storage);
    }
}
