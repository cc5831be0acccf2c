#include "store/checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t qp_checksum(const void *bytes, size_t nbytes) {
    return XXH3_64bits(bytes, nbytes);
}
