/* Refuses each of the library's own allocations in turn. LeakSanitizer finds what that leaks. */
#include "files.h"
#include "operations/allocator.h"

#include <errno.h>
#include <search.h>
#include <sys/mman.h>

// NOLINTBEGIN(*-reserved-identifier,cert-dcl*,bugprone-macro-parentheses): the linker's names
#define WRAP(type, name, refusal, parameters, ...)                                                 \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters {                                                                \
        return allocator_refuses() ? (errno = ENOMEM, refusal) : __real_##name(__VA_ARGS__);       \
    }
WRAP(void *, realloc, NULL, (void *memory, size_t nbytes), memory, nbytes)
WRAP(char *, strdup, NULL, (const char *text), text)
WRAP(char *, strndup, NULL, (const char *text, size_t length), text, length)
WRAP(char *, realpath, NULL, (const char *path, char *out), path, out)
WRAP(int, vasprintf, -1, (char **out, const char *format, va_list values), out, format, values)
WRAP(void *, tsearch, NULL, (const void *key, void **root, comparison_fn_t by), key, root, by)
WRAP(void *, mmap, MAP_FAILED,
     (void *at, size_t length, int use, int flags, int file, off_t offset), at, length, use, flags,
     file, offset)

int __wrap_asprintf(char **out, const char *format, ...) {
    va_list values;
    va_start(values, format);
    int length = __wrap_vasprintf(out, format, values);
    va_end(values);
    return length;
}
// NOLINTEND(*-reserved-identifier,cert-dcl*,bugprone-macro-parentheses)

static qp_writer_options options;

static qp_status save(void) {
    return save_model("model.h5", options, 130, 1024, &error);
}

static void save_older_model(void) {
    assert_ok(save_model("model.h5", options, 100, 1500, &error));
}

/* Work may also get by without the memory, and must then give the right result. */
static void refuse_each_allocation(qp_status (*work)(void), const char *result) {
    uint64_t before, after, found;
    save_older_model();
    assert_ok(hash_model("model.h5", &before, &error));
    assert_ok(work());
    assert_ok(hash_model(result, &after, &error));
    save_older_model();
    size_t descriptors = count_paths("/proc/self/fd/*"), paths = count_paths("*");
    long turn = 0, failures = 0;
    for (bool refused = true; refused; turn++) {
        allocator.refused = 0;
        allocator.allowed = turn;
        qp_status status = work();
        allocator.allowed = -1;
        refused = allocator.refused;
        bool lacks_memory = status == QP_ERROR_MEMORY || error.system_error == ENOMEM;
        if (status != QP_OK && !(refused && lacks_memory))
            fail_msg("turn %ld gave status %d: %s", turn, status, error.message);
        failures += status != QP_OK;
        assert_ok(hash_model(status == QP_OK ? result : "model.h5", &found, &error));
        assert_int_equal(found, status == QP_OK ? after : before);
        if (status == QP_OK)
            save_older_model();
        assert_int_equal(count_paths(".qplanes*"), 0);
        assert_int_equal(count_paths("*"), paths);
        assert_int_equal(count_paths("/proc/self/fd/*"), descriptors);
    }
    assert_true(failures > turn / 2);
}

static void refuse_in_each_layout(qp_status (*work)(void), const char *result) {
    options = (qp_writer_options){.size = sizeof options};
    refuse_each_allocation(work, result);
    options.compression = QP_COMPRESS_LZ4;
    options.max_shard_size = 20000;
    refuse_each_allocation(work, result);
}

static qp_status read_part(const qp_file *file, const qp_entry *entry,
                           const qp_load_options *part) {
    OWNED(tensor, tensor);
    qp_memory *memory = NULL;
    qp_status status = entry->bits ? qp_file_read_tensor(file, entry, part, &tensor, &error)
                                   : qp_file_read_array(file, entry, part, &memory, &error);
    qp_memory_free(memory);
    return status;
}

static qp_status read_in_every_way(void) {
    OWNED(file, file);
    uint64_t hash;
    TRY(qp_file_salvage("model.h5", &file, &error));
    TRY(hash_file(file, &hash, &error));
    for (size_t i = 0; i < qp_file_count(file, QP_TENSORS); i++) {
        const qp_entry *entry = qp_file_entry(file, QP_TENSORS, i);
        qp_interval part[] = {{1, 3}, {0, entry->bits ? 64 : 1}};
        TRY(qp_file_verify(file, entry, &error));
        TRY(qp_file_details(file, entry, &(qp_details){.size = sizeof(qp_details)}, &error));
        qp_load_options mapped = QP_OPTIONS(qp_load_options, .map = true);
        qp_load_options cut =
            QP_OPTIONS(qp_load_options, .max_bits = 2, .part_axes = entry->ndim, .part = part);
        TRY(read_part(file, entry, &mapped));
        TRY(read_part(file, entry, &cut));
    }
    return QP_OK;
}

static qp_status read_weights(void *context, int64_t first, int64_t count, void *out,
                              qp_error *failure) {
    (void)context, (void)failure;
    memcpy(out, weights + first, count * sizeof(float));
    return QP_OK;
}

static qp_status update(void) {
    OWNED(writer, writer);
    qp_array_source source = {QP_FLOAT32, SHAPE(40, 147), read_weights, NULL};
    qp_quantize_options how = {.size = sizeof how};
    qp_conversion quantized = QP_OPTIONS(qp_conversion, .quantize = &how);
    TRY(qp_writer_update("model.h5", &options, &writer, &error));
    TRY(qp_writer_remove(writer, QP_TENSORS, "layer/w", &error));
    TRY(qp_writer_add_source(writer, "kept", &source, NULL, &error));
    TRY(qp_writer_add_source(writer, "new", &source, &quantized, &error));
    return qp_writer_commit(writer, &error);
}

static qp_status quantize_to_a_size(void) {
    static float steady[40 * 147];
    for (size_t i = 0; i < sizeof steady / sizeof steady[0]; i++)
        steady[i] = i % 147 == 9 ? 1 + weights[i] / 1000 : weights[i];
    OWNED(source, source);
    OWNED(writer, writer);
    qp_named_array named = {"w", *ARRAY(steady, QP_FLOAT32, 40, 147)};
    qp_quantize_options how = QP_OPTIONS(qp_quantize_options, .bpw = 4.5);
    qp_model_options model = QP_OPTIONS(qp_model_options, .quantize = &how);
    TRY(qp_source_from_arrays(&named, 1, &source, &error));
    TRY(qp_writer_open("sized.h5", &options, &writer, &error));
    TRY(qp_quantize_model(source, &model, writer, &error));
    return qp_writer_commit(writer, &error);
}

static qp_status trim(void) {
    OWNED(file, file);
    OWNED(writer, writer);
    TRY(qp_file_open("model.h5", &file, &error));
    TRY(qp_writer_open("trimmed.h5", &options, &writer, &error));
    TRY(qp_trim_model(file, 2, NULL, writer, &error));
    return qp_writer_commit(writer, &error);
}

static qp_status export_and_quantize(void) {
    OWNED(file, file);
    OWNED(source, source);
    OWNED(writer, writer);
    TRY(qp_file_open("model.h5", &file, &error));
    TRY(qp_export(file, "folder", NULL, &error));
    TRY(qp_source_open("folder", &source, &error));
    TRY(qp_writer_open("again.h5", &options, &writer, &error));
    TRY(qp_quantize_model(source, NULL, writer, &error));
    return qp_writer_commit(writer, &error);
}

TEST(saving) {
    refuse_in_each_layout(save, "model.h5");
}

TEST(reading) {
    refuse_in_each_layout(read_in_every_way, "model.h5");
}

TEST(updating) {
    refuse_in_each_layout(update, "model.h5");
}

TEST(trimming) {
    refuse_in_each_layout(trim, "trimmed.h5");
}

TEST(converting) {
    options = (qp_writer_options){.size = sizeof options};
    refuse_each_allocation(export_and_quantize, "again.h5");
}

TEST(sizing) {
    options = (qp_writer_options){.size = sizeof options};
    refuse_each_allocation(quantize_to_a_size, "sized.h5");
}

RUN_TESTS(IN_A_FOLDER(saving), IN_A_FOLDER(reading), IN_A_FOLDER(updating), IN_A_FOLDER(trimming),
          IN_A_FOLDER(converting), IN_A_FOLDER(sizing))
