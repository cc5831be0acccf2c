#ifndef QP_STORE_CHECKSUM_H
#define QP_STORE_CHECKSUM_H

#include "core/common.h"

/* XXH3, 64 bits, with no seed. */
uint64_t qp_checksum(const void *bytes, size_t nbytes);

/* The same over bytes that come in pieces. It is NULL if memory has run out. */
typedef struct qp_hasher qp_hasher;
qp_hasher *qp_hasher_new(void);
void qp_hasher_add(qp_hasher *hasher, const void *bytes, size_t nbytes);
uint64_t qp_hasher_result(const qp_hasher *hasher);
void qp_hasher_drop(qp_hasher **hasher);

#endif
