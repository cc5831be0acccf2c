/* Flips a bit at every byte of a model's files, and cuts them at every length.
 * QPLANES_SEEDS=8 flips every bit. */
#include "files.h"

#include <fcntl.h>

enum { MOST_ENTRIES = 8 };

typedef struct {
    size_t counts[QP_SHARDS];
    uint64_t hashes[QP_SHARDS][MOST_ENTRIES];
} contents;

/* libhdf5 itself loses a few hundred bytes on each header that fails its checksum. */
// NOLINTNEXTLINE(*-reserved-identifier,cert-dcl*): the sanitizer's name
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void) {
    return "leak:libhdf5";
}

static void assert_clear_error(qp_status status) {
    if (status != QP_ERROR_FORMAT || !strstr(error.message, "model.h5"))
        fail_msg("status %d: %s", status, error.message);
}

/* A tensor that cannot be read has the hash 0. */
static bool survey(contents *out) {
    *out = (contents){{0}, {{0}}};
    OWNED(file, file);
    qp_status status = qp_file_salvage("model.h5", &file, &error);
    if (status != QP_OK) {
        assert_clear_error(status);
        return false;
    }
    for (qp_section section = 0; section < QP_SHARDS; section++) {
        out->counts[section] = qp_file_count(file, section);
        assert_in_range(out->counts[section], 0, MOST_ENTRIES);
        for (size_t i = 0; i < out->counts[section]; i++) {
            const qp_entry *entry = qp_file_entry(file, section, i);
            status = hash_entry(file, entry, &out->hashes[section][i], &error);
            assert_int_equal(qp_file_verify(file, entry, &error), status);
            if (status != QP_OK) {
                assert_clear_error(status);
                assert_non_null(strstr(error.message, entry->name));
            }
        }
    }
    return true;
}

/* Whether anything was refused. What was not must be right. */
static bool is_noticed(const contents *whole) {
    contents found;
    if (!survey(&found))
        return true;
    assert_memory_equal(found.counts, whole->counts, sizeof found.counts);
    for (qp_section section = 0; section < QP_SHARDS; section++)
        for (size_t i = 0; i < found.counts[section]; i++)
            if (found.hashes[section][i])
                assert_int_equal(found.hashes[section][i], whole->hashes[section][i]);
    return memcmp(&found, whole, sizeof found) != 0;
}

static void put(int descriptor, const uint8_t *bytes, off_t first, off_t count) {
    assert_int_equal(pwrite(descriptor, bytes + first, count, first), count);
}

static void damage_file(const char *path, const contents *whole) {
    static uint8_t bytes[1 << 16];
    const char *seeds = getenv("QPLANES_SEEDS");
    long bits = seeds ? strtol(seeds, NULL, 10) : 1, noticed = 0;
    int descriptor = open(path, O_RDWR);
    off_t size = read(descriptor, bytes, sizeof bytes);
    assert_in_range(size, 1, sizeof bytes - 1);
    for (off_t at = 0; at < size; at++)
        for (long bit = 0; bit < bits; bit++) {
            bytes[at] ^= 1 << (at + bit) % 8;
            put(descriptor, bytes, at, 1);
            noticed += is_noticed(whole);
            bytes[at] ^= 1 << (at + bit) % 8;
            put(descriptor, bytes, at, 1);
        }
    printf("%s: %ld of %ld flips were refused, and the others harmless\n", path, noticed,
           bits * size);
    assert_true(noticed > 0);
    for (off_t length = size; length--;) {
        assert_int_equal(ftruncate(descriptor, length), 0);
        assert_true(is_noticed(whole));
    }
    put(descriptor, bytes, 0, size);
    close(descriptor);
}

static void damage_model(void) {
    contents whole;
    assert_true(survey(&whole));
    size_t descriptors = count_paths("/proc/self/fd/*");
    glob_t files;
    assert_int_equal(glob("*.h5", 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++)
        damage_file(files.gl_pathv[i], &whole);
    globfree(&files);
    assert_false(is_noticed(&whole));
    assert_int_equal(count_paths("/proc/self/fd/*"), descriptors);
}

TEST(plain_datasets_and_nested_parameters) {
    assert_ok(save_model("model.h5", (qp_writer_options){0}, 36, 147, &error));
    damage_model();
}

TEST(compressed_datasets) {
    qp_writer_options options = {.compression = QP_COMPRESS_LZ4};
    assert_ok(save_model("model.h5", options, 3, 40, &error));
    damage_model();
}

TEST(folded_planes_under_zstd) {
    OWNED(tensor, tensor);
    OWNED(writer, writer);
    qp_quantize_options how = QP_OPTIONS(qp_quantize_options, .bpw = 3);
    assert_ok(qp_quantize(ARRAY(weights, QP_FLOAT32, 30, 147), &how, &tensor, &error));
    assert_ok(qp_writer_open("model.h5", NULL, &writer, &error));
    assert_ok(qp_writer_add_tensor(writer, "w", tensor, &error));
    assert_ok(qp_writer_commit(writer, &error));
    damage_model();
}

TEST(a_set_of_shards) {
    assert_ok(save_model("model.h5", (qp_writer_options){.max_shard_size = 9000}, 3, 40, &error));
    assert_in_range(count_paths("model-*.h5"), 2, 3);
    damage_model();
}

RUN_TESTS(IN_A_FOLDER(plain_datasets_and_nested_parameters), IN_A_FOLDER(compressed_datasets),
          IN_A_FOLDER(folded_planes_under_zstd), IN_A_FOLDER(a_set_of_shards))
