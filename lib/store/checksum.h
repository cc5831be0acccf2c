#ifndef QP_STORE_CHECKSUM_H
#define QP_STORE_CHECKSUM_H

#include "core/common.h"

/* XXH3, 64 bits, with no seed. */
uint64_t qp_checksum(const void *bytes, size_t nbytes);

#endif
