/* One HDF5 file that is being written: a whole model, a shard, or the index of some shards. */
#ifndef QP_STORE_DRAFT_H
#define QP_STORE_DRAFT_H

#include "core/io.h"
#include "store/index.h"
#include "store/node.h"

typedef struct qp_draft {
    qp_new_file output;
    qp_container container;
    hid_t groups[QP_SHARDS];
    qp_index index;
    void *by_digest;
    uint64_t digest; /* of the index, once it is finished */
} qp_draft;

qp_status qp_draft_open(qp_draft *draft, const char *path, bool keep_existing, qp_error *error);
/* These write the data of a record that is in the draft's index. */
qp_status qp_draft_write_tensor(qp_draft *draft, const qp_record *record, const qp_node_plan *plan,
                                qp_error *error);
qp_status qp_draft_link(const qp_draft *draft, const qp_record *record, const qp_record *target,
                        qp_error *error);
qp_status qp_draft_write_bytes(const qp_draft *draft, const qp_record *record, const void *bytes,
                               const qp_writer_options *options, qp_error *error);
/* Writes the index, and syncs the file. It is then ready for qp_new_file_commit. */
qp_status qp_draft_finish(qp_draft *draft, qp_error *error);
/* It accepts a zeroed struct, and leaves one. */
void qp_draft_drop(qp_draft *draft);

#endif
