/* An open file, and an open tensor of one. */
#ifndef QP_STORE_READER_H
#define QP_STORE_READER_H

#include "store/index.h"
#include "store/node.h"

struct qp_file {
    char *path;
    qp_container container;
    hid_t groups[QP_SHARDS];
    qp_index index;
    uint64_t digest;
    struct {
        char *path;
        qp_file *file; /* NULL if it is wrong, or if too many are open */
    } * shards;
    int64_t nbytes;
};

/* Opens one file, and none of its shards. Its messages leave the path to the caller. */
qp_status qp_file_open_alone(const char *path, qp_file **out, qp_error *error);
void qp_file_drop(qp_file **file);
/* Whether `path` no longer names the file. */
bool qp_file_is_replaced(const qp_file *file, const char *path);
/* Opens a shard anew, and checks that it is the one in the index. */
qp_status qp_shard_open(const qp_file *file, const qp_record *shard, qp_file **out,
                        qp_error *error);

typedef struct qp_open_tensor {
    qp_stored_node *stored;
    qp_file *shard; /* if it was opened for this */
} qp_open_tensor;

/* Its messages leave the place to qp_blame_entry. */
qp_status qp_tensor_open(const qp_file *file, const qp_entry *entry, qp_open_tensor *out,
                         qp_error *error);
void qp_tensor_close(qp_open_tensor *tensor);
#define QP_OPEN_TENSOR(name) QP_SCOPED(qp_tensor_close) qp_open_tensor name = {NULL, NULL}

/* Puts the file, the entry and its shard before the message of a failure. */
qp_status qp_blame_entry(qp_status status, const qp_file *file, const qp_entry *entry,
                         qp_error *error);

#endif
