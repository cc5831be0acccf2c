#include "core/io.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "store/checksum.h"
#include "store/dataset.h"

#include <inttypes.h>

/* Small enough to be checked while it is still in the cache. */
enum { PIECE_BYTES = 256 << 10, TASK_PIECES = 8, TASK_CHUNKS = 4, LEAST_MAPPED_BYTES = 64 << 10 };

/* Its part is whole blocks. */
typedef struct {
    const qp_dataset *dataset;
    qp_dataset_part part;
    uint8_t *out;
    int64_t stride;
    const qp_block_checks *checks;
    bool is_mapped; /* so `out` holds the bytes already */
    int64_t piece_bytes, pieces_per_line, chunks_per_line;
} read_job;

static uint8_t *place_of(const read_job *job, int64_t line, int64_t offset) {
    return job->out + (line - job->part.first_line) * job->stride + (offset - job->part.offset);
}

static int64_t end_of(qp_dataset_part part) {
    return part.offset + part.nbytes;
}

static qp_status check_blocks(const read_job *job, int64_t line, int64_t offset, int64_t nbytes,
                              qp_error *error) {
    const qp_dataset_spec *spec = &job->dataset->spec;
    int64_t size = job->checks->block_size, line_bytes = qp_line_bytes(spec);
    const uint64_t *checksums = job->checks->checksums + line * qp_divide_up(line_bytes, size);
    for (int64_t at = offset; at < offset + nbytes; at += size)
        if (qp_checksum(place_of(job, line, at), qp_min(size, line_bytes - at)) !=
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
        int64_t line = job->part.first_line + piece / job->pieces_per_line;
        int64_t offset = job->part.offset + piece % job->pieces_per_line * job->piece_bytes;
        int64_t nbytes = qp_min(job->piece_bytes, end_of(job->part) - offset);
        if (dataset->layout == H5D_CONTIGUOUS && !job->is_mapped)
            QP_TRY(qp_read_at(dataset->container->descriptor,
                              dataset->address + line * line_bytes + offset,
                              place_of(job, line, offset), nbytes, error));
        if (job->checks)
            QP_TRY(check_blocks(job, line, offset, nbytes, error));
    }
    return QP_OK;
}

static qp_status find_chunk(const qp_dataset *dataset, const qp_chunk *chunk, size_t *length,
                            qp_error *error) {
    QP_ENTER_HDF5();
    hsize_t stored = 0;
    if (H5Dget_chunk_storage_size(dataset->handle, chunk->start, &stored) < 0 || stored == 0 ||
        stored > qp_longest_chunk(dataset->chunking.nbytes))
        return QP_FAIL_DAMAGED(error, "a chunk is missing or has a wrong size");
    *length = stored;
    return QP_OK;
}

qp_status qp_dataset_line_size(const qp_dataset *dataset, int64_t line, int64_t *out,
                               qp_error *error) {
    int64_t chunks = dataset->chunking.count / qp_line_count(&dataset->spec);
    *out = chunks ? 0 : qp_line_bytes(&dataset->spec);
    for (int64_t i = line * chunks; i < (line + 1) * chunks; i++) {
        qp_chunk chunk = qp_chunk_at(&dataset->spec, &dataset->chunking, i);
        size_t length;
        QP_TRY(find_chunk(dataset, &chunk, &length, error));
        *out += (int64_t)length;
    }
    return QP_OK;
}

static qp_status read_stored_chunk(const qp_dataset *dataset, const qp_chunk *chunk, void *out,
                                   size_t *length, bool *is_plain, qp_error *error) {
    QP_ENTER_HDF5();
    QP_TRY(find_chunk(dataset, chunk, length, error));
    uint32_t skipped_filters = 0;
#if H5_VERSION_GE(2, 0, 0)
    herr_t read =
        H5Dread_chunk2(dataset->handle, H5P_DEFAULT, chunk->start, &skipped_filters, out, length);
#else
    herr_t read = H5Dread_chunk(dataset->handle, H5P_DEFAULT, chunk->start, &skipped_filters, out);
#endif
    *is_plain = !dataset->filter || skipped_filters & 1;
    return read < 0 ? QP_FAIL_READING(error) : QP_OK;
}

static int64_t chunk_holding(const qp_dataset *dataset, int64_t line, int64_t offset) {
    const qp_chunking *chunking = &dataset->chunking;
    int64_t run_bytes = dataset->spec.shape.dims[chunking->axis] * chunking->step_bytes;
    int64_t position = line * qp_line_bytes(&dataset->spec) + offset;
    return position / run_bytes * chunking->per_run + position % run_bytes / chunking->nbytes;
}

static qp_status chunk_task(void *context, int64_t begin, int64_t end, qp_error *error) {
    const read_job *job = context;
    const qp_dataset *dataset = job->dataset;
    size_t full = dataset->chunking.nbytes;
    QP_SCOPED(qp_drop_memory) uint8_t *padded = malloc(full + qp_longest_chunk(full));
    if (!padded)
        return QP_FAIL_MEMORY(error);
    uint8_t *stored = padded + full;
    for (int64_t i = begin; i < end; i++) {
        int64_t line = job->part.first_line + i / job->chunks_per_line;
        int64_t number = chunk_holding(dataset, line, job->part.offset) + i % job->chunks_per_line;
        qp_chunk chunk = qp_chunk_at(&dataset->spec, &dataset->chunking, number);
        size_t length;
        bool is_plain;
        QP_TRY(read_stored_chunk(dataset, &chunk, stored, &length, &is_plain, error));
        int64_t first = qp_max(chunk.offset, job->part.offset);
        size_t wanted = qp_min(chunk.offset + chunk.nbytes, end_of(job->part)) - first;
        uint8_t *out = place_of(job, line, first);
        uint8_t *decoded = is_plain ? stored : wanted < full ? padded : out;
        qp_status status =
            is_plain ? QP_OK : dataset->filter->decode(stored, length, decoded, full);
        if (status == QP_ERROR_MEMORY)
            return QP_FAIL_MEMORY(error);
        if (status != QP_OK || (is_plain && length != full))
            return QP_FAIL_DAMAGED(error, "chunk %" PRId64 " does not decode", number);
        if (decoded != out)
            memcpy(out, decoded + (first - chunk.offset), wanted);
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
    qp_dataset_part part = job->part;
    for (int64_t line = part.first_line; line < part.first_line + part.line_count; line++)
        memcpy(place_of(job, line, part.offset), bytes + line * line_bytes + part.offset,
               part.nbytes);
    return QP_OK;
}

static qp_status read_blocks(read_job job, qp_error *error) {
    const qp_dataset *dataset = job.dataset;
    job.piece_bytes = qp_round_up(PIECE_BYTES, job.checks ? job.checks->block_size : 1);
    job.pieces_per_line = qp_divide_up(job.part.nbytes, job.piece_bytes);
    if (dataset->layout == H5D_CHUNKED) {
        job.chunks_per_line = chunk_holding(dataset, 0, end_of(job.part) - 1) -
                              chunk_holding(dataset, 0, job.part.offset) + 1;
        /* Other threads would wait for ever on the HDF5 lock, if this one holds it. */
        int64_t chunks = job.part.line_count * job.chunks_per_line;
        QP_TRY(qp_parallel_try(chunks, qp_hdf5_is_entered() ? chunks : TASK_CHUNKS, chunk_task,
                               &job, error));
    } else if (dataset->layout == H5D_COMPACT) {
        QP_TRY(read_compact(&job, error));
    }
    /* Threads that share a huge page wait for each other while the kernel clears it. */
    int64_t pieces = job.part.line_count * job.pieces_per_line;
    int64_t grain = pieces >= INT64_C(4) * TASK_PIECES  ? TASK_PIECES
                    : job.part.nbytes < PIECE_BYTES / 4 ? pieces
                                                        : 1;
    return qp_parallel_try(pieces, grain, piece_task, &job, error);
}

static qp_dataset_part whole_blocks(const qp_dataset *dataset, qp_dataset_part part, int64_t size) {
    int64_t end = qp_min(qp_round_up(end_of(part), size), qp_line_bytes(&dataset->spec));
    part.offset -= part.offset % size;
    part.nbytes = end - part.offset;
    return part;
}

/* The bytes from `first` to `end` of the job's part. If they cut blocks, they go through a buffer.
 */
static qp_status read_stretch(read_job job, int64_t first, int64_t end, qp_error *error) {
    if (first == end)
        return QP_OK;
    uint8_t *out = job.out += first - job.part.offset;
    job.part.offset = first;
    job.part.nbytes = end - first;
    job.part = whole_blocks(job.dataset, job.part, job.checks ? job.checks->block_size : 1);
    if (job.part.nbytes == end - first)
        return read_blocks(job, error);
    QP_SCOPED(qp_drop_memory) uint8_t *blocks = job.out = qp_allocate(job.part.nbytes);
    if (!blocks)
        return QP_FAIL_MEMORY(error);
    int64_t lines = job.part.line_count;
    job.part.line_count = 1;
    for (int64_t i = 0; i < lines; i++, job.part.first_line++) {
        QP_TRY(read_blocks(job, error));
        memcpy(out + i * job.stride, blocks + (first - job.part.offset), end - first);
    }
    return QP_OK;
}

qp_status qp_dataset_read_part(const qp_dataset *dataset, qp_dataset_part part, void *out,
                               int64_t stride, const qp_block_checks *checks, qp_error *error) {
    read_job job = {dataset, part, out, stride, .checks = checks};
    /* The ends are cut off where that reads no block or chunk twice. */
    int64_t unit = checks ? checks->block_size : 1, end = end_of(part);
    if (dataset->chunking.nbytes % unit == 0)
        unit = qp_max(unit, dataset->chunking.nbytes);
    int64_t head_end = qp_min(qp_round_up(part.offset, unit), end);
    int64_t tail = end == qp_line_bytes(&dataset->spec) ? end : qp_max(end - end % unit, head_end);
    QP_TRY(read_stretch(job, part.offset, head_end, error));
    QP_TRY(read_stretch(job, head_end, tail, error));
    return read_stretch(job, tail, end, error);
}

qp_status qp_dataset_map(const qp_dataset *dataset, qp_dataset_part part,
                         const qp_block_checks *checks, qp_storage **out, qp_error *error) {
    const qp_container *file = dataset->container;
    int64_t address = dataset->address, nbytes = dataset->stored_bytes;
    if (dataset->layout != H5D_CONTIGUOUS || part.line_count * part.nbytes < LEAST_MAPPED_BYTES ||
        address % qp_dtype_size(dataset->spec.dtype) || address < QP_STORAGE_MARGIN ||
        address + nbytes + QP_STORAGE_MARGIN > file->size)
        return QP_OK;
    /* Touching a page that has gone from the file would end the process. */
    QP_TRY(qp_read_at(file->descriptor, file->size - 1, &(char){0}, 1, error));
    QP_TRY(qp_storage_map(file->descriptor, address, nbytes, false, out, error));
    read_job job = {dataset, whole_blocks(dataset, part, checks->block_size),
                    .stride = qp_line_bytes(&dataset->spec), .checks = checks, .is_mapped = true};
    job.out = (*out)->bytes + job.part.first_line * job.stride + job.part.offset;
    return read_blocks(job, error);
}

qp_status qp_dataset_read(const qp_dataset *dataset, void *out, qp_error *error) {
    return qp_dataset_read_part(dataset, qp_whole_dataset(&dataset->spec), out, 0, NULL, error);
}
