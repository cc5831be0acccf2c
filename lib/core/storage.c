#include "core/storage.h"

#include "core/backend.h"

qp_status qp_storage_new(const qp_backend *backend, size_t nbytes, qp_storage **out,
                         qp_error *error) {
    qp_block block;
    QP_TRY(backend->allocate(nbytes + 2 * QP_STORAGE_MARGIN, &block, error));
    qp_storage *storage = malloc(sizeof *storage);
    if (!storage) {
        backend->release(block);
        return QP_FAIL_MEMORY(error);
    }
    *storage =
        (qp_storage){backend, block, (uint8_t *)block.bytes + QP_STORAGE_MARGIN, nbytes, 1, false};
    *out = storage;
    return QP_OK;
}

void qp_storage_retain(qp_storage *storage) {
    if (storage)
        atomic_fetch_add(&storage->references, 1);
}

void qp_storage_release(qp_storage *storage) {
    if (storage && atomic_fetch_sub(&storage->references, 1) == 1) {
        storage->backend->release(storage->block);
        free(storage);
    }
}

void qp_storage_drop(qp_storage **storage) {
    qp_storage_release(*storage);
}
