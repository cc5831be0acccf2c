/* The chunks of HDF5's filter 32015: one Zstandard frame that states its size. */
#include "store/filter.h"

#include <zstd.h>
#include <zstd_errors.h>

enum {
    LEVEL = 1,
    /* A plane's bits are skewed, not repetitive. The short matches that chance offers there cost
     * more time and bytes than coding the literals, so the search for them is kept feeble. */
    LEAST_MATCH = 7,
    HASH_BITS = 6
};

static bool lacks_memory(size_t result) {
    return ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation;
}

static qp_status encode(const void *bytes, size_t nbytes, void *chunk, size_t capacity,
                        size_t *length) {
    ZSTD_CCtx *context = ZSTD_createCCtx();
    if (!context)
        return QP_ERROR_MEMORY;
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, LEVEL);
    ZSTD_CCtx_setParameter(context, ZSTD_c_minMatch, LEAST_MATCH);
    ZSTD_CCtx_setParameter(context, ZSTD_c_hashLog, HASH_BITS);
    size_t result = ZSTD_compress2(context, chunk, capacity, bytes, nbytes);
    ZSTD_freeCCtx(context);
    *length = ZSTD_isError(result) ? 0 : result;
    return lacks_memory(result) ? QP_ERROR_MEMORY : QP_OK;
}

static qp_status decode(const void *chunk, size_t length, void *bytes, size_t nbytes) {
    size_t result = ZSTD_decompress(bytes, nbytes, chunk, length);
    return result == nbytes ? QP_OK : lacks_memory(result) ? QP_ERROR_MEMORY : QP_ERROR_FORMAT;
}

static size_t claimed_size(const void *chunk, size_t length) {
    unsigned long long size = ZSTD_getFrameContentSize(chunk, length);
    return size == ZSTD_CONTENTSIZE_UNKNOWN || size == ZSTD_CONTENTSIZE_ERROR ? 0 : size;
}

/* The densest block is four bytes for a run of one value. */
const qp_filter qp_zstd_filter = {QP_COMPRESS_ZSTD,       32015,  "zstd", LEVEL,
                                  ZSTD_BLOCKSIZE_MAX / 4, encode, decode, claimed_size};
