#include "core/storage.h"

#include "core/backend.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

static _Atomic uint64_t last_serial;

qp_status qp_storage_new(const qp_backend *backend, size_t nbytes, qp_storage **out,
                         qp_error *error) {
    qp_block block;
    QP_TRY(backend->allocate(nbytes + 2 * QP_STORAGE_MARGIN, &block, error));
    qp_storage *storage = malloc(sizeof *storage);
    if (!storage) {
        backend->release(block);
        return QP_FAIL_MEMORY(error);
    }
    *storage = (qp_storage){backend, block,           (uint8_t *)block.bytes + QP_STORAGE_MARGIN,
                            nbytes,  .references = 1, .serial = ++last_serial};
    *out = storage;
    return QP_OK;
}

qp_status qp_storage_map(int descriptor, int64_t offset, size_t nbytes, bool spills,
                         qp_storage **out, qp_error *error) {
    int64_t before = (offset - QP_STORAGE_MARGIN) % sysconf(_SC_PAGESIZE) + QP_STORAGE_MARGIN;
    size_t length = before + nbytes + QP_STORAGE_MARGIN;
    QP_SCOPED(qp_drop_memory) qp_storage *storage = malloc(sizeof *storage);
    if (!storage)
        return QP_FAIL_MEMORY(error);
    uint8_t *bytes =
        mmap(NULL, length, PROT_READ | PROT_WRITE,
             spills ? MAP_SHARED : MAP_PRIVATE | MAP_NORESERVE, descriptor, offset - before);
    if (bytes == MAP_FAILED)
        return QP_FAIL_SYSTEM(error, errno, "cannot map");
    *storage = (qp_storage){qp_cpu_backend(), {bytes, NULL}, bytes + before, nbytes, 1, false,
                            length,           spills,        ++last_serial,  NULL};
    *out = storage;
    storage = NULL;
    return QP_OK;
}

void qp_storage_evict(const qp_storage *storage) {
    if (storage && storage->is_spilled)
        madvise(storage->block.bytes, storage->mapped, MADV_DONTNEED);
}

void qp_storage_retain(qp_storage *storage) {
    if (storage)
        atomic_fetch_add(&storage->references, 1);
}

void qp_storage_release(qp_storage *storage) {
    if (storage && atomic_fetch_sub(&storage->references, 1) == 1) {
        if (storage->mapped)
            munmap(storage->block.bytes, storage->mapped);
        else
            storage->backend->release(storage->block);
        qp_storage_release(storage->derived);
        free(storage);
    }
}

void qp_storage_drop(qp_storage **storage) {
    qp_storage_release(*storage);
}
