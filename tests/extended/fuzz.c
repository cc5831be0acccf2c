/* libFuzzer's entry to the parsers. QPLANES_FUZZ chooses one: source, chunk, index or name. */
#include "convert/values.h"
#include "core/text.h"
#include "store/filter.h"
#include "store/index.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_BYTES = 1 << 20 };

static void require(bool holds) {
    if (!holds)
        abort();
}

static void read_start(const qp_any_model *model, size_t position) {
    QP_SCOPED(qp_values_drop) qp_values values = {.dtype = QP_NO_DTYPE};
    if (qp_values_open(&values, model, position, NULL) != QP_OK)
        return;
    int64_t size = (int64_t)qp_dtype_size(values.dtype);
    int64_t count = qp_min(values.shape.size, MOST_BYTES / size);
    static char copy[MOST_BYTES];
    const void *elements;
    if (count && qp_values_read(&values, 0, count, &elements, NULL) == QP_OK)
        memcpy(copy, elements, count * size);
}

/* safetensors, GGUF, npy or npz, by its first bytes. */
static void fuzz_source(const uint8_t *bytes, size_t nbytes) {
    int descriptor = memfd_create("input", 0);
    require(write(descriptor, bytes, nbytes) == (ssize_t)nbytes);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    qp_source *source = NULL;
    qp_error error;
    if (qp_source_open(path, &source, &error) == QP_OK)
        for (size_t i = 0; i < qp_source_count(source); i++)
            read_start(&(qp_any_model){.source = source}, i);
    qp_source_free(source);
    close(descriptor);
}

static void fuzz_filter(const qp_filter *filter, const uint8_t *bytes, size_t nbytes) {
    size_t claimed = filter->claimed_size(bytes, nbytes) & 0xffff, length;
    QP_SCOPED(qp_drop_memory) void *out = qp_allocate(claimed), *again = qp_allocate(nbytes);
    filter->decode(bytes, nbytes, out, claimed);
    QP_SCOPED(qp_drop_memory) void *chunk = qp_allocate(qp_longest_chunk(nbytes));
    require(filter->encode(bytes, nbytes, chunk, qp_longest_chunk(nbytes), &length) == QP_OK);
    require(!nbytes || (filter->decode(chunk, length, again, nbytes) == QP_OK &&
                        memcmp(again, bytes, nbytes) == 0));
}

static void fuzz_chunk(const uint8_t *bytes, size_t nbytes) {
    fuzz_filter(&qp_lz4_filter, bytes, nbytes);
    fuzz_filter(&qp_zstd_filter, bytes, nbytes);
}

static void fuzz_index(const char *text) {
    QP_SCOPED(qp_index_drop) qp_index index = {0};
    qp_error error;
    if (qp_index_parse(text, &index, &error) != QP_OK)
        return;
    for (qp_section section = QP_FILES; section <= QP_SHARDS; section++)
        for (size_t i = 0; i < qp_index_count(&index, section); i++) {
            const char *name = qp_index_at(&index, section, i)->entry.name;
            require(*name != '/' && strncmp(name, "../", 3) != 0 && !strstr(name, "/../"));
        }
}

/* Any name that is accepted comes back from the index's text. */
static void fuzz_name(const char *name) {
    QP_SCOPED(qp_index_drop) qp_index index = {0}, again = {0};
    QP_SCOPED(qp_buffer_drop) qp_buffer text = {0};
    qp_entry entry = {.name = name, .dtype = QP_UINT8, .shape = &(int64_t){0}, .size = 1};
    qp_record *record;
    if (qp_index_add(&index, QP_TENSORS, &entry, &record, NULL) != QP_OK)
        return;
    require(*record->link && !strchr(record->link, '/') && strcmp(record->link, ".") != 0);
    qp_index_print(&index, &text);
    require(qp_index_parse(text.bytes, &again, NULL) == QP_OK &&
            qp_index_find(&again, QP_TENSORS, name));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t nbytes) {
    const char *parser = getenv("QPLANES_FUZZ");
    QP_SCOPED(qp_drop_memory) char *text = strndup((const char *)bytes, nbytes);
    require(parser && text);
    if (strcmp(parser, "source") == 0)
        fuzz_source(bytes, nbytes);
    else if (strcmp(parser, "chunk") == 0)
        fuzz_chunk(bytes, nbytes);
    else
        (strcmp(parser, "index") == 0 ? fuzz_index : fuzz_name)(text);
    return 0;
}
