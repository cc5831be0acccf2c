/* Keeps the large parts of a result in temporary files, so that it need not fit in memory. */
#ifndef QP_CORE_SPILL_H
#define QP_CORE_SPILL_H

#include "core/storage.h"

typedef struct qp_spill {
    const char *folder;
    qp_storage *parts[7]; /* the planes, and three parameters that may have scales of their own */
} qp_spill;

/* As qp_storage_new, which it is for a small storage or with no spill. */
qp_status qp_spill_storage(qp_spill *spill, const qp_backend *backend, size_t nbytes,
                           qp_storage **out, qp_error *error);
/* Call it after each piece of work. */
void qp_spill_evict(qp_spill *spill);
/* The storages last as long as their tensor. */
void qp_spill_drop(qp_spill *spill);

#endif
