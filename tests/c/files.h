/* What the tests of files share. */
#ifndef QP_TESTS_FILES_H
#define QP_TESTS_FILES_H

#include "support.h"

#include <ftw.h>
#include <glob.h>
#include <unistd.h>

#define TRY(call)                                                                                  \
    do {                                                                                           \
        qp_status tried = (call);                                                                  \
        if (tried != QP_OK)                                                                        \
            return tried;                                                                          \
    } while (0)

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a variable
#define OWNED(kind, name) __attribute__((cleanup(drop_##kind))) qp_##kind *name = NULL
#define DROPPER(kind)                                                                              \
    static inline void drop_##kind(qp_##kind **owned) {                                            \
        qp_##kind##_free(*owned);                                                                  \
    }
DROPPER(tensor)
DROPPER(file)
DROPPER(writer)
DROPPER(source)

enum { ROWS = 300, COLUMNS = 1857, SIZE = ROWS * COLUMNS };

static float weights[SIZE];

static inline size_t count_paths(const char *pattern) {
    glob_t found = {0};
    size_t count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    return count;
}

static inline int enter_empty_folder(void **state) {
    char *folder = *state = strdup(P_tmpdir "/qplanes-test-XXXXXX");
    for (int i = 0; i < SIZE; i++)
        weights[i] = (float)random_normal();
    return !folder || !mkdtemp(folder) || chdir(folder);
}

static inline int remove_path(const char *path, const struct stat *about, int kind,
                              struct FTW *place) {
    (void)about, (void)kind;
    return path[place->base] == '.' ? -1 : remove(path);
}

/* This fails if a test leaves a temporary file. */
static inline int remove_folder(void **state) {
    int failed = chdir("/") || nftw(*state, remove_path, 4, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return failed;
}

#define IN_A_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_empty_folder, remove_folder)

/* One entry of each kind, from this many rows of `weights`. */
static inline qp_status save_model(const char *path, qp_writer_options options, int64_t rows,
                                   int64_t columns, qp_error *failure) {
    OWNED(writer, writer);
    OWNED(tensor, quantized);
    OWNED(tensor, packed);
    options.size = sizeof options;
    TRY(qp_writer_open(path, &options, &writer, failure));
    TRY(qp_quantize(ARRAY(weights, QP_FLOAT32, rows, columns), NULL, &quantized, failure));
    TRY(qp_writer_add_tensor(writer, "layer/w", quantized, failure));
    TRY(qp_pack(ARRAY(((int8_t[]){-3, 0, 2}), QP_INT8, 3), 0, QP_SIGN_AUTO, &packed, failure));
    TRY(qp_writer_add_tensor(writer, "codes", packed, failure));
    TRY(qp_writer_add_array(writer, "kept", ARRAY(weights, QP_FLOAT32, rows, 2), failure));
    TRY(qp_writer_add_tie(writer, "tied", "layer/w", failure));
    TRY(qp_writer_add_bytes(writer, QP_METADATA, "key", "value", 5, failure));
    TRY(qp_writer_add_bytes(writer, QP_FILES, "a/config.json", "{}", 2, failure));
    return qp_writer_commit(writer, failure);
}

/* FNV-1a */
static inline void mix(uint64_t *hash, const void *bytes, size_t nbytes) {
    for (size_t i = 0; i < nbytes; i++)
        *hash = (*hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
}

static inline qp_status read_values(const qp_file *file, const qp_entry *entry, void *out,
                                    size_t nbytes, qp_error *failure) {
    if (!entry->bits)
        return qp_file_read(file, entry, NULL, out, nbytes, failure);
    OWNED(tensor, tensor);
    TRY(qp_file_read_tensor(file, entry, NULL, &tensor, failure));
    return qp_dequantize(tensor, 0, entry->size, QP_FLOAT32, out, failure);
}

/* Adds an entry's name, type, shape and values to a hash. Its buffer is never refused. */
static inline qp_status hash_entry(const qp_file *file, const qp_entry *entry, uint64_t *hash,
                                   qp_error *failure) {
    static _Thread_local float values[SIZE];
    size_t nbytes = entry->size * qp_dtype_size(entry->bits ? QP_FLOAT32 : entry->dtype);
    if (nbytes > sizeof values)
        abort();
    TRY(read_values(file, entry, values, nbytes, failure));
    uint8_t facts[] = {entry->bits, entry->is_signed, entry->dtype, entry->tied_to != NULL};
    mix(hash, facts, sizeof facts);
    mix(hash, entry->name, strlen(entry->name) + 1);
    mix(hash, entry->shape, entry->ndim * sizeof *entry->shape);
    mix(hash, values, nbytes);
    return QP_OK;
}

static inline qp_status hash_file(const qp_file *file, uint64_t *hash, qp_error *failure) {
    *hash = 1;
    for (qp_section section = 0; section < QP_SHARDS; section++)
        for (size_t i = 0; i < qp_file_count(file, section); i++)
            TRY(hash_entry(file, qp_file_entry(file, section, i), hash, failure));
    return QP_OK;
}

static inline qp_status hash_model(const char *path, uint64_t *hash, qp_error *failure) {
    OWNED(file, file);
    TRY(qp_file_open(path, &file, failure));
    return hash_file(file, hash, failure);
}

#endif
