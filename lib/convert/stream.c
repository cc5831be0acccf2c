#include "convert/source.h"

#include "core/io.h"
#include "core/parallel.h"

#include <inttypes.h>

enum { TASK_BYTES = 2 << 20, SKIP_BYTES = 32 << 10 };

qp_status qp_stream_open(qp_stream *stream, qp_error *error) {
    stream->is_open = true;
    stream->descriptor = -1;
    if (stream->archive)
        return QP_OK;
    return qp_open_input(stream->path, &stream->descriptor, &stream->size, error);
}

void qp_stream_close(qp_stream *stream) {
    if (stream->is_open)
        qp_close_descriptor(&stream->descriptor);
    if (stream->open_member)
        zip_fclose(stream->open_member);
    stream->is_open = false;
    stream->open_member = NULL;
}

static qp_status fail_in_member(const qp_stream *stream, qp_error *error) {
    return QP_FAIL(error, QP_ERROR_FORMAT, "the archive is damaged: %s",
                   zip_file_strerror(stream->open_member));
}

static qp_status read_on(qp_stream *stream, void *out, int64_t nbytes, qp_error *error) {
    for (int64_t done = 0, got; done < nbytes; done += got, stream->position += got)
        if ((got = zip_fread(stream->open_member, (char *)out + done, nbytes - done)) <= 0)
            return got ? fail_in_member(stream, error)
                       : QP_FAIL(error, QP_ERROR_FORMAT, "the archive's member is truncated");
    return QP_OK;
}

static qp_status read_member(qp_stream *stream, int64_t offset, void *out, int64_t nbytes,
                             qp_error *error) {
    if (!stream->open_member || offset < stream->position) {
        if (stream->open_member)
            zip_fclose(stream->open_member);
        stream->open_member = zip_fopen_index(stream->archive, stream->member, 0);
        stream->position = 0;
        if (!stream->open_member)
            return QP_FAIL(error, QP_ERROR_FORMAT, "cannot read the archive: %s",
                           zip_strerror(stream->archive));
    }
    char skipped[SKIP_BYTES];
    while (stream->position < offset)
        QP_TRY(read_on(stream, skipped, qp_min(offset - stream->position, SKIP_BYTES), error));
    QP_TRY(read_on(stream, out, nbytes, error));
    /* libzip checks the CRC only when a read meets the end. */
    if (stream->position == stream->size && zip_fread(stream->open_member, skipped, 1) != 0)
        return fail_in_member(stream, error);
    return QP_OK;
}

typedef struct {
    int descriptor;
    int64_t offset;
    char *out;
} read_job;

static qp_status read_task(void *context, int64_t begin, int64_t end, qp_error *error) {
    const read_job *job = context;
    return qp_read_at(job->descriptor, job->offset + begin, job->out + begin, end - begin, error);
}

qp_status qp_stream_read(qp_stream *stream, int64_t offset, void *out, int64_t nbytes,
                         qp_error *error) {
    if (stream->archive)
        return read_member(stream, offset, out, nbytes, error);
    read_job job = {stream->descriptor, offset, out};
    return qp_parallel_try(nbytes, TASK_BYTES, read_task, &job, error);
}

qp_status qp_read_whole_file(const char *path, int64_t limit, qp_buffer *out, qp_error *error) {
    QP_SCOPED(qp_stream_close) qp_stream file = {.path = path};
    QP_TRY(qp_stream_open(&file, error));
    if (file.size > limit)
        return QP_FAIL(error, QP_ERROR_FORMAT, "the file is over the limit of %" PRId64 " MB",
                       limit >> 20);
    *out =
        (qp_buffer){.bytes = malloc(file.size + 1), .size = file.size, .capacity = file.size + 1};
    if (!out->bytes)
        return QP_FAIL_MEMORY(error);
    QP_TRY(qp_stream_read(&file, 0, out->bytes, file.size, error));
    return qp_check_not_lfs_pointer(out->bytes, out->size, error);
}
