/* Copies a model into a writer, quantizing, packing, importing or trimming on the way. */
#include "convert/gguf.h"
#include "convert/progress.h"
#include "convert/rules.h"
#include "ops/ops.h"
#include "store/store.h"

typedef struct {
    const qp_source *source;
    qp_writer *writer;
    qp_meter meter;
    const double *widths; /* NULL unless it quantizes */
    qp_quantize_options quantize;
    qp_interval part;
    bool tensors_only, imports;
} conversion;

/* Lets the caller interrupt inside a large tensor. */
typedef struct {
    qp_feed feed;
    qp_feed *inner;
    const qp_meter *meter;
    const char *name;
} watched_feed;

static qp_status read_watched(qp_feed *feed, int64_t first, int64_t count, const void **out,
                              qp_error *error) {
    const watched_feed *watched = (const watched_feed *)feed;
    QP_TRY(qp_meter_report(watched->meter, watched->name, 0, error));
    return watched->inner->read(watched->inner, first, count, out, error);
}

static qp_status import_blocks(const conversion *job, qp_source_feed *input, qp_tensor **out,
                               qp_error *error) {
    const qp_source_tensor *tensor = input->tensor;
    QP_SCOPED(qp_spill_drop) qp_spill spill = {.folder = qp_writer_folder(job->writer)};
    QP_TRY(qp_blocks_allocate(tensor->blocks, &tensor->shape, &spill, out, error));
    for (int64_t first = 0; first < tensor->shape.size; first += QP_CURSOR_STEP) {
        int64_t count = qp_min(QP_CURSOR_STEP, tensor->shape.size - first);
        QP_TRY(qp_meter_report(&job->meter, tensor->name, (double)first, error));
        QP_TRY(qp_source_read_blocks(input, first, count, *out, first, error));
        qp_spill_evict(&spill);
    }
    return QP_OK;
}

static qp_status convert_tensor(const conversion *job, size_t position, qp_error *error) {
    const qp_source_tensor *tensor = qp_source_at(job->source, position);
    if (tensor->tied_to)
        return qp_writer_add_tie(job->writer, tensor->name,
                                 qp_source_at(job->source, tensor->tied_to - 1)->name, error);
    QP_SCOPED(qp_source_feed_close) qp_source_feed input;
    qp_status status = qp_source_feed_open(&input, tensor, qp_writer_folder(job->writer), error);
    watched_feed watched = {input.feed, &input.feed, &job->meter, tensor->name};
    watched.feed.read = read_watched;

    qp_quantize_options options = job->quantize;
    double width = job->widths ? job->widths[position] : QP_KEEP;
    if (options.bpw != 0)
        options.bpw = width;
    else
        options.bits = (int)width;
    QP_SCOPED(qp_tensor_drop) qp_tensor *packed = NULL;
    qp_conversion how = {.quantize = width == QP_KEEP ? NULL : &options,
                         .packs =
                             !job->widths && !job->imports && qp_dtype_is_integer(tensor->dtype)};
    if (status == QP_OK && tensor->blocks)
        status = import_blocks(job, &input, &packed, error);
    else if (status == QP_OK && (how.quantize || how.packs))
        status = qp_writer_convert(job->writer, &watched.feed, &how, &packed, error);
    if (status != QP_OK) {
        qp_source_blame(tensor, error);
        return status;
    }
    if (packed)
        return qp_writer_add_tensor(job->writer, tensor->name, packed, error);
    status = qp_writer_add_feed(job->writer, tensor->name, &watched.feed, error);
    if (status != QP_OK && tensor->stream.path)
        qp_error_prefix(error, "copying " QP_PATH, tensor->stream.path);
    return status;
}

static qp_status copy_companion(const qp_companion *file, qp_writer *writer, qp_error *error) {
    QP_SCOPED(qp_buffer_drop) qp_buffer contents = {0};
    QP_TRY_IN(qp_read_whole_file(file->path, QP_LARGEST_COMPANION, &contents, error), error,
              QP_PATH, file->path);
    return qp_writer_add_bytes(writer, QP_FILES, file->name, contents.bytes, contents.size, error);
}

static qp_status copy_extras(const conversion *job, qp_error *error) {
    const qp_source *source = job->source;
    const char *key;
    json_t *text;
    json_object_foreach(source->metadata, key, text) {
        QP_TRY(qp_writer_add_bytes(job->writer, QP_METADATA, key, json_string_value(text),
                                   json_string_length(text), error));
    }
    for (size_t i = 0; i < source->files.size / sizeof(qp_companion); i++)
        QP_TRY(copy_companion((const qp_companion *)source->files.bytes + i, job->writer, error));
    const qp_buffer *header = &source->gguf_header;
    return header->size ? qp_writer_add_bytes(job->writer, QP_FILES, QP_GGUF_HEADER_NAME,
                                              header->bytes, header->size, error)
                        : QP_OK;
}

static qp_status convert(conversion *job, qp_error *error) {
    const qp_source *source = job->source;
    if (!job->tensors_only)
        QP_TRY(copy_extras(job, error));
    for (int64_t i = job->part.start; i < job->part.stop; i++)
        job->meter.total += (double)qp_source_at(source, i)->shape.size;
    for (int64_t i = job->part.start; i < job->part.stop; i++) {
        QP_TRY(convert_tensor(job, i, error));
        job->meter.done += (double)qp_source_at(source, i)->shape.size;
        QP_TRY(qp_meter_report(&job->meter, qp_source_at(source, i)->name, 0, error));
    }
    return QP_OK;
}

static qp_status quantize_model(const qp_source *source, const qp_model_options *given,
                                qp_writer *writer, qp_error *error) {
    qp_model_options options;
    QP_TRY(qp_read_options(&options, sizeof options, given, error));
    QP_SCOPED(qp_drop_memory)
    double *widths = qp_allocate(qp_source_count(source) * sizeof(double));
    if (!widths)
        return QP_FAIL_MEMORY(error);
    int64_t count = (int64_t)qp_source_count(source);
    conversion job = {source,
                      writer,
                      {.progress = options.progress},
                      widths,
                      {0},
                      options.part ? *options.part : (qp_interval){0, count},
                      options.tensors_only,
                      false};
    if (job.part.start < 0 || job.part.start > job.part.stop || job.part.stop > count)
        return QP_FAIL(error, QP_ERROR_INDEX, "the part is out of range for %zu tensors",
                       qp_source_count(source));
    QP_TRY(qp_read_quantize_options(options.quantize, &job.quantize, error));
    QP_TRY(qp_refuse_if_quantized(source, error));
    qp_status status =
        qp_choose_widths(source, &job.quantize, options.rules, options.rule_count, widths, error);
    if (status != QP_OK && source->path)
        qp_error_prefix(error, QP_PATH, source->path);
    return status == QP_OK ? convert(&job, error) : status;
}

/* Part of a model must not pass for all of it. */
static qp_status spoil_on_failure(qp_writer *writer, qp_status status) {
    if (status != QP_OK)
        qp_writer_spoil(writer);
    return status;
}

qp_status qp_quantize_model(const qp_source *source, const qp_model_options *options,
                            qp_writer *writer, qp_error *error) {
    return spoil_on_failure(writer, quantize_model(source, options, writer, error));
}

static qp_status copy_exactly(const qp_source *source, const qp_progress *progress, bool imports,
                              qp_writer *writer, qp_error *error) {
    if (imports && !source->gguf_header.size)
        return QP_FAIL(error, QP_ERROR_FORMAT, QP_PATH ": only a GGUF file can be imported",
                       source->path ? source->path : "the arrays");
    conversion job = {.source = source,
                      .writer = writer,
                      .part.stop = (int64_t)qp_source_count(source),
                      .imports = imports};
    if (progress)
        job.meter.progress = *progress;
    return convert(&job, error);
}

qp_status qp_pack_model(const qp_source *source, const qp_progress *progress, qp_writer *writer,
                        qp_error *error) {
    return spoil_on_failure(writer, copy_exactly(source, progress, false, writer, error));
}

qp_status qp_import_model(const qp_source *source, const qp_progress *progress, qp_writer *writer,
                          qp_error *error) {
    return spoil_on_failure(writer, copy_exactly(source, progress, true, writer, error));
}

static qp_status trim(const qp_file *file, int max_bits, qp_meter meter, qp_writer *writer,
                      qp_error *error) {
    for (qp_section section = QP_METADATA; section <= QP_FILES; section++)
        for (size_t i = 0; i < qp_file_count(file, section); i++)
            QP_TRY(qp_writer_add_copy(writer, file, qp_file_entry(file, section, i), 0, error));
    for (size_t i = 0; i < qp_file_count(file, QP_TENSORS); i++)
        meter.total += (double)qp_file_entry(file, QP_TENSORS, i)->size;
    for (size_t i = 0; i < qp_file_count(file, QP_TENSORS); i++) {
        const qp_entry *entry = qp_file_entry(file, QP_TENSORS, i);
        QP_TRY(qp_meter_report(&meter, entry->name, 0, error));
        QP_TRY(entry->tied_to ? qp_writer_add_tie(writer, entry->name, entry->tied_to->name, error)
                              : qp_writer_add_copy(writer, file, entry, max_bits, error));
        meter.done += (double)entry->size;
    }
    return QP_OK;
}

qp_status qp_trim_model(const qp_file *file, int max_bits, const qp_progress *progress,
                        qp_writer *writer, qp_error *error) {
    qp_meter meter = {.progress = progress ? *progress : (qp_progress){0}};
    return spoil_on_failure(writer, trim(file, max_bits, meter, writer, error));
}
