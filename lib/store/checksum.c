#include "store/checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t qp_checksum(const void *bytes, size_t nbytes) {
    return XXH3_64bits(bytes, nbytes);
}

qp_hasher *qp_hasher_new(void) {
    XXH3_state_t *state = XXH3_createState();
    XXH3_64bits_reset(state);
    return (qp_hasher *)state;
}

void qp_hasher_add(qp_hasher *hasher, const void *bytes, size_t nbytes) {
    XXH3_64bits_update((XXH3_state_t *)hasher, bytes, nbytes);
}

uint64_t qp_hasher_result(const qp_hasher *hasher) {
    return XXH3_64bits_digest((const XXH3_state_t *)hasher);
}

void qp_hasher_drop(qp_hasher **hasher) {
    XXH3_freeState((XXH3_state_t *)*hasher);
}
