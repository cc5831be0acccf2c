#include "files.h"

#include <signal.h>
#include <sys/resource.h>

static qp_writer *new_writer(qp_compression compression) {
    qp_writer_options options = QP_OPTIONS(qp_writer_options, .compression = compression);
    qp_writer *writer;
    assert_ok(qp_writer_open("model.h5", &options, &writer, &error));
    return writer;
}

static qp_file *commit_and_open(qp_writer *writer) {
    qp_file *file;
    assert_ok(qp_writer_commit(writer, &error));
    qp_writer_free(writer);
    assert_ok(qp_file_open("model.h5", &file, &error));
    return file;
}

static void assert_same_values(const qp_tensor *a, const qp_tensor *b) {
    static float first[SIZE], second[SIZE];
    assert_int_equal(qp_tensor_size(a), qp_tensor_size(b));
    assert_ok(qp_dequantize(a, 0, qp_tensor_size(a), QP_FLOAT32, first, &error));
    assert_ok(qp_dequantize(b, 0, qp_tensor_size(b), QP_FLOAT32, second, &error));
    assert_memory_equal(first, second, qp_tensor_size(a) * sizeof first[0]);
}

TEST(everything_comes_back_with_each_compression) {
    qp_tensor *whole, *view, *loaded;
    assert_ok(qp_quantize(ARRAY(weights, QP_FLOAT32, ROWS, COLUMNS), NULL, &whole, &error));
    assert_ok(qp_tensor_slice(whole, 3, ROWS, &view, &error));
    for (qp_compression compression = 0; compression <= QP_COMPRESS_NONE; compression++) {
        qp_writer *writer = new_writer(compression);
        assert_ok(qp_writer_add_tensor(writer, "a/b", view, &error));
        assert_ok(
            qp_writer_add_array(writer, "", ARRAY(weights, QP_FLOAT32, 3, 100, COLUMNS), &error));
        assert_ok(qp_writer_add_tie(writer, "a", "a/b", &error));
        assert_ok(qp_writer_add_bytes(writer, QP_METADATA, "a", "x\0y", 3, &error));
        assert_ok(qp_writer_add_bytes(writer, QP_FILES, "empty", NULL, 0, &error));
        qp_file *file = commit_and_open(writer);

        const qp_entry *tied;
        assert_ok(qp_file_find(file, QP_TENSORS, "a", &tied, &error));
        assert_ptr_equal(tied->tied_to, qp_file_entry(file, QP_TENSORS, 0));
        assert_null(qp_file_entry(file, QP_TENSORS, 3));
        assert_ok(qp_file_read_tensor(file, tied, NULL, &loaded, &error));
        assert_same_values(loaded, view);
        qp_details details = {.size = sizeof details};
        assert_ok(qp_file_details(file, tied, &details, &error));
        assert_int_equal(details.compression, compression ? compression : QP_COMPRESS_NONE);

        static float kept[SIZE];
        const qp_entry *array = qp_file_entry(file, QP_TENSORS, 1);
        assert_fails(qp_file_read(file, array, NULL, kept, 4, &error), QP_ERROR_ARGUMENT,
                     "buffer 4");
        assert_fails(qp_file_read(file, tied, NULL, kept, 4, &error), QP_ERROR_TYPE, "packed");
        assert_ok(qp_file_read(file, array, NULL, kept, sizeof kept, &error));
        assert_memory_equal(kept, weights, sizeof kept);
        assert_ok(qp_file_read(file, qp_file_entry(file, QP_METADATA, 0), NULL, kept, 3, &error));
        assert_memory_equal(kept, "x\0y", 3);
        assert_ok(qp_file_verify(file, qp_file_entry(file, QP_FILES, 0), &error));
        qp_tensor_free(loaded);
        qp_file_free(file);
    }
    qp_tensor_free(view);
    qp_tensor_free(whole);
}

TEST(a_refused_entry_leaves_the_writer_usable) {
    qp_writer *writer = new_writer(QP_COMPRESS_AUTO);
    const qp_array *one = ARRAY(weights, QP_FLOAT32, 1);
    assert_ok(qp_writer_add_array(writer, "a", one, &error));
    assert_fails(qp_writer_add_array(writer, "a", one, &error), QP_ERROR_ARGUMENT,
                 "model.h5: tensor 'a': the name is used twice");
    static const char *const not_utf8[] = {"\xff", "\xc3", "\xc0\x80", "\xed\xa0\x80",
                                           "\xf4\x90\x80\x80"};
    for (size_t i = 0; i < COUNT(not_utf8); i++)
        assert_fails(qp_writer_add_array(writer, not_utf8[i], one, &error), QP_ERROR_ARGUMENT,
                     "UTF-8");
    assert_fails(qp_writer_add_tie(writer, "b", "c", &error), QP_ERROR_NOT_FOUND, "'c'");
    assert_fails(qp_writer_add_bytes(writer, QP_FILES, "../x", "", 0, &error), QP_ERROR_ARGUMENT,
                 "inside a folder");
    qp_file *file = commit_and_open(writer);
    assert_int_equal(qp_file_count(file, QP_TENSORS), 1);
    qp_file_free(file);
}

TEST(a_write_that_fails_leaves_the_old_file) {
    qp_file_free(commit_and_open(new_writer(QP_COMPRESS_AUTO)));
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    for (qp_compression compression = QP_COMPRESS_LZ4; compression <= QP_COMPRESS_NONE;
         compression++) {
        qp_writer *writer = new_writer(compression);
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){100000, usual.rlim_max});
        qp_status status =
            qp_writer_add_array(writer, "w", ARRAY(weights, QP_FLOAT32, SIZE), &error);
        setrlimit(RLIMIT_FSIZE, &usual);
        assert_fails(status, QP_ERROR_SYSTEM, "File too large");
        assert_fails(qp_writer_commit(writer, &error), QP_ERROR_ARGUMENT, "a write has failed");
        qp_writer_free(writer);
    }
    qp_file *file;
    assert_ok(qp_file_open("model.h5", &file, &error));
    assert_int_equal(qp_file_count(file, QP_TENSORS), 0);
    qp_file_free(file);
}

TEST(keep_existing_holds_against_a_file_that_appears_later) {
    qp_writer_options options = QP_OPTIONS(qp_writer_options, .keep_existing = true);
    qp_writer *writer;
    assert_ok(qp_writer_open("model.h5", &options, &writer, &error));
    qp_file_free(commit_and_open(new_writer(QP_COMPRESS_AUTO)));
    assert_fails(qp_writer_commit(writer, &error), QP_ERROR_SYSTEM, "File exists");
    qp_writer_free(writer);
}

static bool stop_at_once(void *calls, const char *tensor, double done) {
    *(int *)calls += strcmp(tensor, "w") == 0 && done == 0;
    return false;
}

TEST(a_model_is_quantized_exported_and_read_again) {
    qp_named_array arrays[] = {{"w", *ARRAY(weights, QP_FLOAT32, ROWS, COLUMNS)},
                               {"bias", *ARRAY(weights, QP_FLOAT32, ROWS)},
                               {"tied", *ARRAY(weights, QP_FLOAT32, ROWS, COLUMNS)}};
    qp_source *source;
    assert_ok(qp_source_from_arrays(arrays, COUNT(arrays), &source, &error));
    int calls = 0;
    qp_model_options options = QP_OPTIONS(qp_model_options, .rules = &(qp_rule){"t*", 6},
                                          .rule_count = 1, .progress = {stop_at_once, &calls});
    qp_writer *writer = new_writer(QP_COMPRESS_AUTO);
    assert_fails(qp_quantize_model(source, &options, writer, &error), QP_ERROR_CANCELLED,
                 "interrupted");
    assert_int_equal(calls, 1);
    assert_int_not_equal(qp_writer_commit(writer, &error), QP_OK);
    qp_writer_free(writer);

    options.progress.report = NULL;
    writer = new_writer(QP_COMPRESS_AUTO);
    assert_ok(qp_quantize_model(source, &options, writer, &error));
    qp_source_free(source);
    qp_file *file = commit_and_open(writer);
    assert_int_equal(qp_file_entry(file, QP_TENSORS, 0)->bits, 6);
    assert_int_equal(qp_file_entry(file, QP_TENSORS, 1)->bits, 0);
    assert_non_null(qp_file_entry(file, QP_TENSORS, 2)->tied_to);
    assert_ok(qp_export(file, "model.safetensors", NULL, &error));
    qp_file_free(file);

    assert_ok(qp_source_open("model.safetensors", &source, &error));
    writer = new_writer(QP_COMPRESS_AUTO);
    assert_ok(qp_pack_model(source, NULL, writer, &error));
    qp_source_free(source);
    file = commit_and_open(writer);
    static float decoded[SIZE];
    assert_ok(qp_file_read(file, qp_file_entry(file, QP_TENSORS, 2), NULL, decoded, sizeof decoded,
                           &error));
    for (int i = 0; i < SIZE; i++)
        assert_true(fabsf(decoded[i] - weights[i]) < 0.12F);
    qp_file_free(file);
}

RUN_TESTS(IN_A_FOLDER(everything_comes_back_with_each_compression),
          IN_A_FOLDER(a_refused_entry_leaves_the_writer_usable),
          IN_A_FOLDER(a_write_that_fails_leaves_the_old_file),
          IN_A_FOLDER(keep_existing_holds_against_a_file_that_appears_later),
          IN_A_FOLDER(a_model_is_quantized_exported_and_read_again))
