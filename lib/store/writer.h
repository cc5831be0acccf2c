/* A model that is being written. Several files share the work. */
#ifndef QP_STORE_WRITER_H
#define QP_STORE_WRITER_H

#include "store/draft.h"

struct qp_writer {
    char *path;
    qp_writer_options options;
    qp_draft main; /* its index lists everything */
    bool closed;   /* by a commit, or by a failure that left the file incomplete */

    qp_draft shard; /* the one being filled, if it has an output */
    int64_t shard_bytes;
    qp_buffer finished; /* of qp_new_file: shards that wait for the commit */

    qp_file *old;             /* the file that an update changes */
    bool *removed[QP_SHARDS]; /* by position in that */
};

/* writer.c */

qp_status qp_writer_check_open(const qp_writer *writer, qp_error *error);
/* Adds to the index. The writer then stays closed, until qp_writer_end_entry has a success. */
qp_status qp_writer_begin_entry(qp_writer *writer, qp_section section, const qp_entry *entry,
                                uint64_t digest, qp_record **out, qp_error *error);
qp_status qp_writer_end_entry(qp_writer *writer, qp_section section, const char *name,
                              qp_status status, qp_error *error);
/* As qp_writer_add_copy, under another name. */
qp_status qp_writer_copy_as(qp_writer *writer, const char *name, const qp_file *file,
                            const qp_entry *entry, int max_bits, qp_error *error);

/* shards.c */

qp_status qp_shards_add_tensor(qp_writer *writer, const qp_record *record, const qp_node_plan *plan,
                               qp_error *error);
/* Finishes the shard being filled, if there is one. */
qp_status qp_shards_finish(qp_writer *writer, qp_error *error);
/* Lists a finished shard's tensors in the main index. */
qp_status qp_shards_list_tensor(qp_writer *writer, const qp_record *tensor, qp_error *error);
/* Renames the shards and then the main file into place, and removes the shards that that frees. */
qp_status qp_shards_publish(qp_writer *writer, qp_error *error);

/* update.c */

/* Adds an entry of the old file, unless it is replaced or removed, or the file lacks it. */
qp_status qp_update_keep(qp_writer *writer, qp_section section, const char *name, qp_error *error);
qp_status qp_update_finish(qp_writer *writer, qp_error *error);
qp_status qp_update_check_unchanged(const qp_writer *writer, qp_error *error);

#endif
