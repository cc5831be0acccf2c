/* Also run under ThreadSanitizer. */
#include "files.h"

#include <pthread.h>

enum { THREADS = 6, ROUNDS = 4 };

typedef struct {
    const qp_file *file;
    qp_writer_options options;
    uint64_t expected;
    qp_error failure;
    int right;
} worker;

/* All read one open file, and all save to its path. */
static qp_status read_and_save(worker *self) {
    uint64_t shared, own;
    TRY(hash_file(self->file, &shared, &self->failure));
    TRY(save_model("model.h5", self->options, ROWS, COLUMNS, &self->failure));
    TRY(hash_model("model.h5", &own, &self->failure));
    self->right += shared == self->expected && own == self->expected;
    return QP_OK;
}

static void *work(void *context) {
    for (int round = 0; round < ROUNDS && read_and_save(context) == QP_OK; round++)
        continue;
    return NULL;
}

static void share_a_file(qp_writer_options options) {
    OWNED(file, file);
    uint64_t expected;
    assert_ok(save_model("model.h5", options, ROWS, COLUMNS, &error));
    assert_ok(qp_file_open("model.h5", &file, &error));
    assert_ok(hash_file(file, &expected, &error));
    pthread_t threads[THREADS];
    worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (worker){file, options, expected, .right = 0};
        assert_int_equal(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS; i++) {
        assert_string_equal(workers[i].failure.message, "");
        assert_int_equal(workers[i].right, ROUNDS);
    }
}

TEST(threads_share_a_plain_file) {
    share_a_file((qp_writer_options){0});
}

TEST(threads_share_a_compressed_set) {
    share_a_file((qp_writer_options){.compression = QP_COMPRESS_LZ4, .max_shard_size = 9000});
}

typedef struct {
    const qp_tensor *tensor;
    float out[ROWS];
} product;

static void *multiply(void *context) {
    product *own = context;
    qp_linear(ARRAY(weights, QP_FLOAT32, COLUMNS), own->tensor, NULL, own->out, NULL);
    return NULL;
}

TEST(threads_race_to_a_tensors_first_product) {
    OWNED(tensor, tensor);
    assert_ok(qp_quantize(ARRAY(weights, QP_FLOAT32, ROWS, COLUMNS), NULL, &tensor, &error));
    pthread_t threads[THREADS];
    product products[THREADS];
    for (int i = 0; i < THREADS; i++) {
        products[i] = (product){tensor, {0}};
        assert_int_equal(pthread_create(&threads[i], NULL, multiply, &products[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        assert_true(products[i].out[0] > 0);
        assert_memory_equal(products[i].out, products[0].out, sizeof products[0].out);
    }
}

RUN_TESTS(IN_A_FOLDER(threads_race_to_a_tensors_first_product),
          IN_A_FOLDER(threads_share_a_plain_file), IN_A_FOLDER(threads_share_a_compressed_set))
