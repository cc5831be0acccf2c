#include "core/dtype.h"
#include "core/io.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "store/checksum.h"
#include "store/dataset.h"
#include "store/lz4_filter.h"

#include <inttypes.h>

/* Small enough to be checked while it is still in the cache. */
enum { PIECE_BYTES = 256 << 10, TASK_PIECES = 8, TASK_CHUNKS = 4 };

static qp_status refuse(const char *feature, qp_error *error) {
    return QP_FAIL(error, QP_ERROR_FORMAT, "uses %s, which qplanes does not read", feature);
}

/* This comes first: asking a virtual dataset for its shape already opens other files. */
static qp_status check_storage(qp_dataset *dataset, hid_t creation, qp_error *error) {
    dataset->layout = H5Pget_layout(creation);
    int filters = H5Pget_nfilters(creation);
    if (dataset->layout == H5D_LAYOUT_ERROR || filters < 0)
        return QP_FAIL_READING(error);
    if (dataset->layout == H5D_VIRTUAL || H5Pget_external_count(creation) != 0)
        return refuse("data in other files", error);
    for (int i = 0; i < filters; i++) {
        H5Z_filter_t id = H5Pget_filter2(creation, i, NULL, NULL, NULL, 0, NULL, NULL);
        if (i > 0 || id != QP_LZ4_FILTER)
            return QP_FAIL(error, QP_ERROR_FORMAT,
                           "uses HDF5 filter %d, and qplanes reads only LZ4 (%d), once", id,
                           QP_LZ4_FILTER);
    }
    dataset->compressed = filters;
    return QP_OK;
}

static bool has_type(hid_t type, const qp_dataset_spec *spec) {
    QP_HANDLE text = spec->is_text ? qp_hdf5_text_type(spec->shape.size) : 0;
    return H5Tequal(type, text ? text : qp_hdf5_type(spec->dtype)) > 0;
}

static qp_status check_type(qp_dataset *dataset, qp_error *error) {
    qp_dataset_spec *spec = &dataset->spec;
    QP_HANDLE type = H5Dget_type(dataset->handle);
    if (spec->is_text && spec->shape.size < 0)
        spec->shape = qp_shape_of_vector((int64_t)H5Tget_size(type));
    if (spec->dtype)
        return has_type(type, spec) ? QP_OK : QP_FAIL_DAMAGED(error, "it has the wrong type");
    for (spec->dtype = QP_BOOL; spec->dtype < QP_DTYPE_END; spec->dtype++)
        if (qp_dtype_is_wide_float(spec->dtype) && has_type(type, spec))
            return QP_OK;
    return QP_FAIL_DAMAGED(error, "it does not hold floats");
}

static qp_status check_shape(const qp_dataset *dataset, qp_error *error) {
    const qp_shape *shape = &dataset->spec.shape;
    int ndim = dataset->spec.is_text ? 0 : shape->ndim;
    QP_HANDLE space = H5Dget_space(dataset->handle);
    hsize_t dims[QP_MAX_RANK];
    if (H5Sget_simple_extent_type(space) == H5S_NULL || H5Sget_simple_extent_ndims(space) != ndim ||
        H5Sget_simple_extent_dims(space, dims, NULL) < 0 ||
        memcmp(dims, shape->dims, ndim * sizeof dims[0]) != 0)
        return QP_FAIL_DAMAGED(error, "it lacks the shape %s", qp_shape_format(shape).text);
    return QP_OK;
}

static qp_status check_chunks(qp_dataset *dataset, hid_t creation, qp_error *error) {
    const qp_dataset_spec *spec = &dataset->spec;
    hsize_t chunk[QP_MAX_RANK];
    int ndim = H5Pget_chunk(creation, QP_MAX_RANK, chunk), axis = ndim - 1;
    if (ndim < 1 || ndim != spec->shape.ndim)
        return QP_FAIL_READING(error);
    while (axis > spec->is_planes && chunk[axis] == (hsize_t)spec->shape.dims[axis])
        axis--;
    bool is_run = chunk[axis] >= 1 && chunk[axis] <= (hsize_t)spec->shape.dims[axis];
    for (int outer = 0; outer < axis; outer++)
        is_run &= chunk[outer] == 1;
    if (!is_run)
        return refuse("chunks that are not runs of one plane or array", error);
    dataset->chunking = qp_chunking_of(spec, axis, (int64_t)chunk[axis]);
    return QP_OK;
}

static qp_status check_size(qp_dataset *dataset, int64_t nbytes, qp_error *error) {
    int64_t stored = dataset->stored_bytes = (int64_t)H5Dget_storage_size(dataset->handle);
    bool backed = dataset->layout != H5D_CHUNKED ? stored == nbytes
                  : dataset->compressed          ? stored >= nbytes / QP_LZ4_MAX_RATIO
                                                 : stored >= nbytes;
    if (!backed || stored > dataset->container->size - dataset->address)
        return QP_FAIL_DAMAGED(error, "the file does not hold its %" PRId64 " bytes", nbytes);
    return QP_OK;
}

qp_status qp_dataset_adopt(qp_dataset *dataset, const qp_container *container, hid_t handle,
                           const qp_dataset_spec *spec, qp_error *error) {
    QP_ENTER_HDF5();
    *dataset = (qp_dataset){.container = container, .handle = handle, .spec = *spec};
    /* Only plain data in this file has an address, which spares the slow copy of its properties. */
    dataset->address = qp_max((int64_t)H5Dget_offset(handle), 0);
    dataset->layout = H5D_CONTIGUOUS;
    QP_HANDLE creation = dataset->address ? 0 : H5Dget_create_plist(handle);
    if (!dataset->address)
        QP_TRY(check_storage(dataset, creation, error));
    QP_TRY(check_type(dataset, error));
    QP_TRY(check_shape(dataset, error));
    int64_t nbytes = qp_line_count(&dataset->spec) * qp_line_bytes(&dataset->spec);
    if (nbytes && dataset->layout == H5D_CHUNKED)
        QP_TRY(check_chunks(dataset, creation, error));
    return nbytes ? check_size(dataset, nbytes, error) : QP_OK;
}

qp_status qp_dataset_open(qp_dataset *dataset, const qp_container *container, hid_t group,
                          const char *name, const qp_dataset_spec *spec, qp_error *error) {
    QP_ENTER_HDF5();
    QP_TRY(qp_hdf5_open(group, name, H5I_DATASET, &dataset->handle, error));
    QP_TRY_IN(qp_dataset_adopt(dataset, container, dataset->handle, spec, error), error, "%.400s",
              name);
    return QP_OK;
}

void qp_dataset_close(qp_dataset *dataset) {
    qp_hdf5_close(&dataset->handle);
}

typedef struct {
    const qp_dataset *dataset;
    uint8_t *out;
    int64_t stride;
    const qp_block_checks *checks;
    int64_t piece_bytes, pieces_per_line;
} read_job;

static qp_status check_blocks(const read_job *job, int64_t line, int64_t offset, int64_t nbytes,
                              qp_error *error) {
    const qp_dataset_spec *spec = &job->dataset->spec;
    int64_t size = job->checks->block_size, line_bytes = qp_line_bytes(spec);
    const uint64_t *checksums = job->checks->checksums + line * qp_divide_up(line_bytes, size);
    for (int64_t at = offset; at < offset + nbytes; at += size)
        if (qp_checksum(job->out + line * job->stride + at, qp_min(size, line_bytes - at)) !=
            checksums[at / size])
            return QP_FAIL_DAMAGED(error, "the block at byte %" PRId64 " fails its checksum",
                                   line * line_bytes + at);
    return QP_OK;
}

/* Reads the pieces of a contiguous dataset, and checks those of any. */
static qp_status piece_task(void *context, int64_t begin, int64_t end, qp_error *error) {
    const read_job *job = context;
    const qp_dataset *dataset = job->dataset;
    int64_t line_bytes = qp_line_bytes(&dataset->spec);
    for (int64_t piece = begin; piece < end; piece++) {
        int64_t line = piece / job->pieces_per_line;
        int64_t offset = piece % job->pieces_per_line * job->piece_bytes;
        int64_t nbytes = qp_min(job->piece_bytes, line_bytes - offset);
        if (dataset->layout == H5D_CONTIGUOUS)
            QP_TRY(qp_read_at(dataset->container->descriptor,
                              dataset->address + line * line_bytes + offset,
                              job->out + line * job->stride + offset, nbytes, error));
        if (job->checks)
            QP_TRY(check_blocks(job, line, offset, nbytes, error));
    }
    return QP_OK;
}

/* The filter's framing adds a little to a chunk that does not shrink. */
static size_t stored_capacity(const qp_dataset *dataset) {
    return dataset->chunking.nbytes * 2 + 64;
}

static qp_status read_stored_chunk(const qp_dataset *dataset, const qp_chunk *chunk, void *out,
                                   size_t *length, bool *is_plain, qp_error *error) {
    QP_ENTER_HDF5();
    hsize_t stored = 0;
    if (H5Dget_chunk_storage_size(dataset->handle, chunk->start, &stored) < 0 || stored == 0 ||
        stored > stored_capacity(dataset))
        return QP_FAIL_DAMAGED(error, "a chunk is missing or has a wrong size");
    uint32_t skipped_filters = 0;
    *length = stored;
#if H5_VERSION_GE(2, 0, 0)
    herr_t read =
        H5Dread_chunk2(dataset->handle, H5P_DEFAULT, chunk->start, &skipped_filters, out, length);
#else
    herr_t read = H5Dread_chunk(dataset->handle, H5P_DEFAULT, chunk->start, &skipped_filters, out);
#endif
    *is_plain = !dataset->compressed || skipped_filters & 1;
    return read < 0 ? QP_FAIL_READING(error) : QP_OK;
}

static qp_status chunk_task(void *context, int64_t begin, int64_t end, qp_error *error) {
    const read_job *job = context;
    const qp_dataset *dataset = job->dataset;
    size_t full = dataset->chunking.nbytes;
    QP_SCOPED(qp_drop_memory) uint8_t *padded = malloc(full + stored_capacity(dataset));
    if (!padded)
        return QP_FAIL_MEMORY(error);
    uint8_t *stored = padded + full;
    for (int64_t number = begin; number < end; number++) {
        qp_chunk chunk = qp_chunk_at(&dataset->spec, &dataset->chunking, number);
        size_t length;
        bool is_plain;
        QP_TRY(read_stored_chunk(dataset, &chunk, stored, &length, &is_plain, error));
        uint8_t *out = job->out + chunk.line * job->stride + chunk.offset;
        uint8_t *decoded = is_plain ? stored : (size_t)chunk.nbytes < full ? padded : out;
        if (is_plain ? length != full : !qp_lz4_decode(stored, length, decoded, full))
            return QP_FAIL_DAMAGED(error, "chunk %" PRId64 " does not decode", number);
        if (decoded != out)
            memcpy(out, decoded, chunk.nbytes);
    }
    return QP_OK;
}

/* Up to 64 KB inside the dataset's own header, which h5repack can choose. */
static qp_status read_compact(const read_job *job, qp_error *error) {
    const qp_dataset *dataset = job->dataset;
    int64_t line_bytes = qp_line_bytes(&dataset->spec);
    QP_SCOPED(qp_drop_memory) uint8_t *bytes = malloc(dataset->stored_bytes);
    if (!bytes)
        return QP_FAIL_MEMORY(error);
    QP_ENTER_HDF5();
    QP_HANDLE type = H5Dget_type(dataset->handle);
    if (H5Dread(dataset->handle, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, bytes) < 0)
        return QP_FAIL_READING(error);
    for (int64_t line = 0; line < qp_line_count(&dataset->spec); line++)
        memcpy(job->out + line * job->stride, bytes + line * line_bytes, line_bytes);
    return QP_OK;
}

qp_status qp_dataset_read(const qp_dataset *dataset, void *out, int64_t stride,
                          const qp_block_checks *checks, qp_error *error) {
    int64_t line_bytes = qp_line_bytes(&dataset->spec);
    if (!line_bytes)
        return QP_OK;
    int64_t piece_bytes = qp_round_up(PIECE_BYTES, checks ? checks->block_size : 1);
    read_job job = {dataset, out,         stride,
                    checks,  piece_bytes, qp_divide_up(line_bytes, piece_bytes)};
    /* Other threads would wait for ever on the HDF5 lock, if this one holds it. */
    int64_t chunks = dataset->chunking.count;
    if (dataset->layout == H5D_CHUNKED)
        QP_TRY(qp_parallel_try(chunks, qp_hdf5_is_entered() ? chunks : TASK_CHUNKS, chunk_task,
                               &job, error));
    else if (dataset->layout == H5D_COMPACT)
        QP_TRY(read_compact(&job, error));
    /* Threads that share a huge page wait for each other while the kernel clears it. */
    int64_t pieces = qp_line_count(&dataset->spec) * job.pieces_per_line;
    int64_t grain = pieces >= INT64_C(4) * TASK_PIECES ? TASK_PIECES
                    : line_bytes < PIECE_BYTES / 4     ? pieces
                                                       : 1;
    return qp_parallel_try(pieces, grain, piece_task, &job, error);
}
