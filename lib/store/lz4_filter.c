#include "store/lz4_filter.h"

#include <hdf5.h>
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

size_t qp_lz4_encode(const void *bytes, size_t nbytes, void *chunk, size_t capacity) {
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

bool qp_lz4_decode(const void *chunk, size_t length, void *bytes, size_t nbytes) {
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

/* Only a program that shares this libhdf5 calls it, in place of the plugin. */
static size_t filter(unsigned flags, size_t value_count, const unsigned values[], size_t length,
                     size_t *capacity, void **buffer) {
    (void)value_count, (void)values;
    bool decoding = flags & H5Z_FLAG_REVERSE;
    if (decoding && length < HEADER_BYTES)
        return 0;
    size_t size = decoding ? get_big_endian(*buffer, TOTAL_BYTES) : length + OVERHEAD;
    void *out = size && size / QP_LZ4_MAX_RATIO <= length ? H5allocate_memory(size, false) : NULL;
    if (!out)
        return 0;
    size_t produced = decoding ? size * qp_lz4_decode(*buffer, length, out, size)
                               : qp_lz4_encode(*buffer, length, out, size);
    H5free_memory(produced ? *buffer : out);
    if (produced) {
        *buffer = out;
        *capacity = size;
    }
    return produced;
}

void qp_lz4_register(void) {
    static const H5Z_class2_t lz4 = {.version = H5Z_CLASS_T_VERS,
                                     .id = QP_LZ4_FILTER,
                                     .encoder_present = true,
                                     .decoder_present = true,
                                     .name = "lz4",
                                     .filter = filter};
    H5Zregister(&lz4);
}
