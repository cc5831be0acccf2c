/* The chunks of HDF5's filter 32004. */
#include "store/filter.h"

#include <lz4.h>

enum {
    TOTAL_BYTES = 8,
    LENGTH_BYTES = 4,
    HEADER_BYTES = TOTAL_BYTES + LENGTH_BYTES,
    OVERHEAD = HEADER_BYTES + LENGTH_BYTES
};

static void put_big_endian(uint8_t *to, uint64_t value, int width) {
    for (int i = width - 1; i >= 0; i--, value >>= 8)
        to[i] = value;
}

static uint64_t get_big_endian(const uint8_t *from, int width) {
    uint64_t value = 0;
    for (int i = 0; i < width; i++)
        value = value << 8 | from[i];
    return value;
}

static size_t write_chunk(const void *bytes, size_t nbytes, void *chunk, size_t capacity) {
    if (capacity <= OVERHEAD || nbytes == 0 || nbytes > LZ4_MAX_INPUT_SIZE)
        return 0;
    uint8_t *out = chunk;
    /* A block as long as its contents would be taken for plain bytes. */
    int64_t room = qp_min((int64_t)capacity - OVERHEAD, (int64_t)nbytes - 1);
    int length = LZ4_compress_default(bytes, (char *)out + OVERHEAD, (int)nbytes, (int)room);
    if (length <= 0) {
        if (capacity < OVERHEAD + nbytes)
            return 0;
        memcpy(out + OVERHEAD, bytes, nbytes);
        length = (int)nbytes;
    }
    put_big_endian(out, nbytes, TOTAL_BYTES);
    put_big_endian(out + TOTAL_BYTES, nbytes, LENGTH_BYTES);
    put_big_endian(out + HEADER_BYTES, length, LENGTH_BYTES);
    return OVERHEAD + length;
}

static bool read_chunk(const void *chunk, size_t length, void *bytes, size_t nbytes) {
    const uint8_t *in = chunk, *end = in + length;
    if (length < HEADER_BYTES || get_big_endian(in, TOTAL_BYTES) != nbytes)
        return false;
    int64_t block = (int64_t)get_big_endian(in + TOTAL_BYTES, LENGTH_BYTES);
    in += HEADER_BYTES;
    for (int64_t done = 0; done < (int64_t)nbytes; done += block) {
        int64_t decoded = qp_min(block, (int64_t)nbytes - done);
        if (decoded == 0 || decoded > LZ4_MAX_INPUT_SIZE || end - in < LENGTH_BYTES)
            return false;
        int64_t stored = (int64_t)get_big_endian(in, LENGTH_BYTES);
        in += LENGTH_BYTES;
        if (stored > end - in || stored > INT32_MAX)
            return false;
        char *out = (char *)bytes + done;
        if (stored == decoded)
            memcpy(out, in, stored);
        else if (LZ4_decompress_safe((const char *)in, out, (int)stored, (int)decoded) != decoded)
            return false;
        in += stored;
    }
    return in == end;
}

static qp_status encode(const void *bytes, size_t nbytes, void *chunk, size_t capacity,
                        size_t *length) {
    *length = write_chunk(bytes, nbytes, chunk, capacity);
    return QP_OK;
}

static qp_status decode(const void *chunk, size_t length, void *bytes, size_t nbytes) {
    return read_chunk(chunk, length, bytes, nbytes) ? QP_OK : QP_ERROR_FORMAT;
}

static size_t claimed_size(const void *chunk, size_t length) {
    return length < HEADER_BYTES ? 0 : get_big_endian(chunk, TOTAL_BYTES);
}

const qp_filter qp_lz4_filter = {QP_COMPRESS_LZ4, 32004,  "lz4",       0, 255,
                                 encode,          decode, claimed_size};
