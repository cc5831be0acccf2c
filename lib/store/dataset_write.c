#include "core/io.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "store/checksum.h"
#include "store/dataset.h"

#include <stdatomic.h>

enum {
    CHUNK_BYTES = 128 << 10,
    BATCH_CHUNKS = 64,
    TASK_BYTES = 256 << 10,
    SAMPLE_BYTES = 16 << 10,
    /* Below this, a chunk index costs about what LZ4 could save. */
    LEAST_COMPRESSED_BYTES = 2048,
    SAMPLES_PER_LINE = 16
};

qp_status qp_check_cancelled(const qp_writer_options *options, qp_error *error) {
    if (options && options->keep_going && !options->keep_going(options->context))
        return QP_FAIL(error, QP_ERROR_CANCELLED, "interrupted");
    return QP_OK;
}

/* One walk through an input, in order. */
typedef struct {
    const qp_dataset_input *input;
    void *buffer;
    qp_hasher *hasher;
} input_pass;

static void drop_pass(input_pass *pass) {
    free(pass->buffer);
    qp_hasher_drop(&pass->hasher);
}

/* Folding holds three pieces at once: a plane's, the signs' and its result. */
static int64_t piece_bytes(const qp_dataset_input *input) {
    return input->folds ? QP_SLAB_BYTES / 4 : QP_SLAB_BYTES;
}

static qp_status start_pass(input_pass *pass, const qp_dataset_input *input, qp_error *error) {
    *pass = (input_pass){.input = input};
    if ((input->stored || input->folds) &&
        !(pass->buffer = qp_allocate(qp_min(qp_line_bytes(&input->spec), piece_bytes(input)))))
        return QP_FAIL_MEMORY(error);
    if (input->feed && !input->feed->is_direct && !(pass->hasher = qp_hasher_new()))
        return QP_FAIL_MEMORY(error);
    return QP_OK;
}

static uint64_t pass_digest(const input_pass *pass) {
    return pass->hasher ? qp_hasher_result(pass->hasher) : 0;
}

static void fold_line(const uint8_t *line, const uint8_t *signs, int64_t nbytes,
                      uint8_t *restrict out) {
    for (int64_t i = 0; i < nbytes; i++)
        out[i] = line[i] ^ signs[i];
}

/* Up to a piece, valid until the next fetch. */
static qp_status fetch(input_pass *pass, int64_t line, int64_t offset, int64_t nbytes,
                       const uint8_t **out, qp_error *error) {
    const qp_dataset_input *input = pass->input;
    if (nbytes >= TASK_BYTES)
        QP_TRY(qp_check_cancelled(input->options, error));
    if (input->stored) {
        *out = pass->buffer;
        return qp_dataset_read_part(input->stored,
                                    (qp_dataset_part){input->first_line + line, 1, offset, nbytes},
                                    pass->buffer, 0, &input->checks, error);
    }
    if (!input->feed) {
        qp_storage_evict(input->storage);
        *out = input->base + line * input->stride + offset;
        int64_t above = qp_line_count(&input->spec) - 1 - line;
        if (input->folds && above) {
            QP_ASSUME(pass->buffer);
            fold_line(*out, *out + above * input->stride, nbytes, pass->buffer);
            *out = pass->buffer;
        }
        return QP_OK;
    }
    int64_t size = (int64_t)qp_dtype_size(input->spec.dtype);
    const void *elements;
    QP_TRY(input->feed->read(input->feed, offset / size, nbytes / size, &elements, error));
    if (pass->hasher)
        qp_hasher_add(pass->hasher, elements, nbytes);
    *out = elements;
    return QP_OK;
}

typedef struct {
    const uint8_t *bytes;
    int64_t nbytes, block_size, first_block;
    uint64_t *checksums;
    int64_t sample_every; /* blocks; 0 for none */
    atomic_int_fast64_t sampled, shrunk_to;
} scan_job;

static void scan_task(void *context, int64_t begin, int64_t end) {
    scan_job *job = context;
    for (int64_t block = begin; block < end; block++) {
        const uint8_t *bytes = job->bytes + block * job->block_size;
        int64_t nbytes = qp_min(job->block_size, job->nbytes - block * job->block_size);
        if (job->checksums)
            job->checksums[block] = qp_checksum(bytes, nbytes);
        if (job->sample_every && (job->first_block + block) % job->sample_every == 0) {
            uint8_t chunk[SAMPLE_BYTES];
            nbytes = qp_min(nbytes, SAMPLE_BYTES);
            size_t length;
            qp_lz4_filter.encode(bytes, nbytes, chunk, nbytes, &length);
            job->sampled += nbytes;
            job->shrunk_to += length ? (int64_t)length : nbytes;
        }
    }
}

qp_status qp_dataset_scan(qp_dataset_input *input, int64_t block_size, uint64_t *checksums,
                          qp_error *error) {
    const qp_dataset_spec *spec = &input->spec;
    qp_compression compression = input->options->compression;
    int64_t line_bytes = qp_line_bytes(spec);
    bool possible = line_bytes && spec->shape.ndim && !spec->is_text;
    scan_job job = {.block_size = block_size, .checksums = checksums};
    /* An odd step, so that the samples do not all fall on one part of a row. */
    if (possible && !input->filter && compression == QP_COMPRESS_AUTO &&
        line_bytes >= LEAST_COMPRESSED_BYTES)
        job.sample_every = line_bytes / block_size / SAMPLES_PER_LINE | 1;
    QP_SCOPED(drop_pass) input_pass pass;
    QP_TRY(start_pass(&pass, input, error));
    for (int64_t line = 0; line < qp_line_count(spec); line++)
        for (int64_t offset = 0; offset < line_bytes; offset += job.nbytes) {
            job.nbytes = qp_min(line_bytes - offset, piece_bytes(input));
            job.first_block = offset / block_size;
            QP_TRY(fetch(&pass, line, offset, job.nbytes, &job.bytes, error));
            int64_t blocks = qp_divide_up(job.nbytes, block_size);
            qp_parallel_for(blocks, qp_divide_up(TASK_BYTES, block_size), scan_task, &job);
            if (job.checksums)
                job.checksums += blocks;
        }
    bool pays = job.sampled && job.shrunk_to <= job.sampled - job.sampled / 8;
    input->filter = !possible                                ? NULL
                    : compression == QP_COMPRESS_LZ4 || pays ? &qp_lz4_filter
                    : compression == QP_COMPRESS_ZSTD        ? &qp_zstd_filter
                                                             : input->filter;
    input->feed_digest = pass_digest(&pass);
    return QP_OK;
}

/* Chunks of about equal size, so that the last needs little padding. None spans two planes. */
static qp_chunking choose_chunks(const qp_dataset_spec *spec) {
    int axis = spec->is_planes;
    int64_t block_size = qp_block_size_for(qp_line_bytes(spec)),
            most = qp_max(CHUNK_BYTES, block_size);
    while (qp_chunking_of(spec, axis, 1).step_bytes > most)
        axis++;
    int64_t length = spec->shape.dims[axis];
    int64_t longest = most / qp_chunking_of(spec, axis, 1).step_bytes;
    int64_t even = qp_divide_up(length, qp_divide_up(length, longest));
    return qp_chunking_of(spec, axis,
                          spec->is_planes ? qp_min(qp_round_up(even, block_size), length) : even);
}

static qp_status create(hid_t group, const char *name, const qp_dataset_input *input,
                        const qp_chunking *chunking, hid_t *out, int64_t *address,
                        qp_error *error) {
    QP_ENTER_HDF5();
    const qp_dataset_spec *spec = &input->spec;
    int ndim = spec->is_text ? 0 : spec->shape.ndim;
    hsize_t dims[QP_MAX_RANK], chunk[QP_MAX_RANK];
    for (int axis = 0; axis < ndim; axis++) {
        dims[axis] = spec->shape.dims[axis];
        chunk[axis] = chunking && axis > chunking->axis ? dims[axis] : 1;
    }
    QP_HANDLE text = spec->is_text ? qp_hdf5_text_type(spec->shape.size) : 0;
    hid_t type = text ? text : qp_hdf5_type(spec->dtype);
    QP_HANDLE space = H5Screate_simple(ndim, dims, NULL);
    QP_HANDLE link = qp_hdf5_link_properties(), creation = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_obj_track_times(creation, false);
    H5Pset_dset_no_attrs_hint(creation, true);
    H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER);
    if (chunking) {
        chunk[chunking->axis] = chunking->length;
        H5Pset_chunk(creation, ndim, chunk);
        H5Pset_filter(creation, input->filter->id, H5Z_FLAG_OPTIONAL, 1, &input->filter->setting);
    } else {
        H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY);
    }
    *out = H5Dcreate2(group, name, type, space, link, creation, H5P_DEFAULT);
    if (*out < 0)
        return QP_FAIL_WRITING(error);
    *address = chunking ? 0 : (int64_t)H5Dget_offset(*out);
    return *address < 0 && spec->shape.size ? QP_FAIL_WRITING(error) : QP_OK;
}

static qp_status write_plain(int descriptor, int64_t address, input_pass *pass, qp_error *error) {
    const qp_dataset_input *input = pass->input;
    int64_t line_bytes = qp_line_bytes(&input->spec);
    for (int64_t line = 0; line < qp_line_count(&input->spec); line++)
        for (int64_t offset = 0, nbytes; offset < line_bytes; offset += nbytes) {
            nbytes = qp_min(line_bytes - offset, piece_bytes(input));
            const uint8_t *bytes;
            QP_TRY(fetch(pass, line, offset, nbytes, &bytes, error));
            QP_TRY(qp_write_at(descriptor, address + line * line_bytes + offset, bytes, nbytes,
                               error));
        }
    return QP_OK;
}

/* Chunks of one line, compressed side by side and then written in order. */
typedef struct {
    const qp_dataset_spec *spec;
    const qp_chunking *chunking;
    const qp_filter *filter;
    int64_t first, first_offset;
    const uint8_t *bytes;
    uint8_t *scratch; /* two chunks' room for each: padded, then compressed */
    struct {
        const uint8_t *bytes;
        size_t length;
    } results[BATCH_CHUNKS];
} batch;

static qp_status compress_task(void *context, int64_t begin, int64_t end, qp_error *error) {
    batch *job = context;
    int64_t full = job->chunking->nbytes;
    for (int64_t i = begin; i < end; i++) {
        qp_chunk chunk = qp_chunk_at(job->spec, job->chunking, job->first + i);
        const uint8_t *plain = job->bytes + (chunk.offset - job->first_offset);
        uint8_t *padded = job->scratch + 2 * i * full, *compressed = padded + full;
        if (chunk.nbytes < full) {
            memset(mempcpy(padded, plain, chunk.nbytes), 0, full - chunk.nbytes);
            plain = padded;
        }
        size_t length;
        if (job->filter->encode(plain, full, compressed, full - 1, &length) != QP_OK)
            return QP_FAIL_MEMORY(error);
        job->results[i].bytes = length ? compressed : plain;
        job->results[i].length = length ? length : (size_t)full;
    }
    return QP_OK;
}

static qp_status write_batch(hid_t dataset, const batch *job, int64_t count, qp_error *error) {
    QP_ENTER_HDF5();
    for (int64_t i = 0; i < count; i++) {
        qp_chunk chunk = qp_chunk_at(job->spec, job->chunking, job->first + i);
        uint32_t skipped_filters = job->results[i].length == (size_t)job->chunking->nbytes;
        if (H5Dwrite_chunk(dataset, H5P_DEFAULT, skipped_filters, chunk.start,
                           job->results[i].length, job->results[i].bytes) < 0)
            return QP_FAIL_WRITING(error);
    }
    return QP_OK;
}

/* With no dataset, it only adds to the count of bytes. */
static qp_status write_chunks(hid_t dataset, input_pass *pass, const qp_chunking *chunking,
                              int64_t *stored, qp_error *error) {
    const qp_dataset_input *input = pass->input;
    int64_t per_line = chunking->count / qp_line_count(&input->spec);
    int64_t at_once = qp_min(qp_min(per_line, BATCH_CHUNKS), piece_bytes(input) / chunking->nbytes);
    QP_SCOPED(qp_drop_memory) uint8_t *scratch = qp_allocate(2 * chunking->nbytes * at_once);
    if (!scratch)
        return QP_FAIL_MEMORY(error);
    batch job = {
        .spec = &input->spec, .chunking = chunking, .filter = input->filter, .scratch = scratch};
    for (int64_t count; job.first < chunking->count; job.first += count) {
        count = qp_min(per_line - job.first % per_line, at_once);
        qp_chunk first = qp_chunk_at(job.spec, chunking, job.first);
        qp_chunk last = qp_chunk_at(job.spec, chunking, job.first + count - 1);
        job.first_offset = first.offset;
        QP_TRY(fetch(pass, first.line, first.offset, last.offset + last.nbytes - first.offset,
                     &job.bytes, error));
        QP_TRY(qp_parallel_try(count, 1, compress_task, &job, error));
        for (int64_t i = 0; i < count; i++)
            *stored += (int64_t)job.results[i].length;
        if (dataset)
            QP_TRY(write_batch(dataset, &job, count, error));
    }
    return QP_OK;
}

qp_status qp_dataset_measure(const qp_dataset_input *input, int64_t *out, qp_error *error) {
    *out = input->filter ? 0 : qp_line_count(&input->spec) * qp_line_bytes(&input->spec);
    if (!input->filter)
        return QP_OK;
    qp_chunking chunking = choose_chunks(&input->spec);
    QP_SCOPED(drop_pass) input_pass pass;
    QP_TRY(start_pass(&pass, input, error));
    return write_chunks(0, &pass, &chunking, out, error);
}

qp_status qp_dataset_write(const qp_container *container, hid_t group, const char *name,
                           const qp_dataset_input *input, qp_error *error) {
    bool compress = input->filter;
    qp_chunking chunking = compress ? choose_chunks(&input->spec) : (qp_chunking){0};
    QP_SCOPED(drop_pass) input_pass pass;
    QP_TRY(start_pass(&pass, input, error));
    QP_HANDLE dataset = 0;
    int64_t address, stored = 0;
    QP_TRY(create(group, name, input, compress ? &chunking : NULL, &dataset, &address, error));
    QP_TRY(compress ? write_chunks(dataset, &pass, &chunking, &stored, error)
                    : write_plain(container->descriptor, address, &pass, error));
    if (pass_digest(&pass) != input->feed_digest)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "the values changed while they were read");
    QP_ENTER_HDF5();
    herr_t closed = H5Dclose(dataset);
    dataset = 0;
    return closed < 0 ? QP_FAIL_WRITING(error) : QP_OK;
}
