#include "store/filter.h"

#include <hdf5.h>

const qp_filter *qp_filter_with_id(int id) {
    return id == qp_lz4_filter.id    ? &qp_lz4_filter
           : id == qp_zstd_filter.id ? &qp_zstd_filter
                                     : NULL;
}

/* Only a program that shares this libhdf5 comes here, in place of the plugin. */
static size_t run(const qp_filter *filter, unsigned flags, size_t length, size_t *capacity,
                  void **buffer) {
    bool decoding = flags & H5Z_FLAG_REVERSE;
    size_t size = decoding ? filter->claimed_size(*buffer, length) : qp_longest_chunk(length);
    void *out = size && size / filter->most_ratio <= length ? H5allocate_memory(size, false) : NULL;
    if (!out)
        return 0;
    size_t produced = size;
    if (decoding ? filter->decode(*buffer, length, out, size)
                 : filter->encode(*buffer, length, out, size, &produced))
        produced = 0;
    H5free_memory(produced ? *buffer : out);
    if (produced) {
        *buffer = out;
        *capacity = size;
    }
    return produced;
}

static size_t run_lz4(unsigned flags, size_t value_count, const unsigned values[], size_t length,
                      size_t *capacity, void **buffer) {
    (void)value_count, (void)values;
    return run(&qp_lz4_filter, flags, length, capacity, buffer);
}

static size_t run_zstd(unsigned flags, size_t value_count, const unsigned values[], size_t length,
                       size_t *capacity, void **buffer) {
    (void)value_count, (void)values;
    return run(&qp_zstd_filter, flags, length, capacity, buffer);
}

static void register_filter(const qp_filter *filter, H5Z_func_t callback) {
    H5Zregister(&(H5Z_class2_t){.version = H5Z_CLASS_T_VERS,
                                .id = filter->id,
                                .encoder_present = true,
                                .decoder_present = true,
                                .name = filter->name,
                                .filter = callback});
}

void qp_register_filters(void) {
    register_filter(&qp_lz4_filter, run_lz4);
    register_filter(&qp_zstd_filter, run_zstd);
}
