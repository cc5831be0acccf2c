/* A tensor's group in the file: what its writer and its reader must agree on. */
#ifndef QP_STORE_NODE_H
#define QP_STORE_NODE_H

#include "core/tensor.h"
#include "store/attributes.h"
#include "store/dataset.h"

/* In the order of their checksums. */
typedef enum qp_member {
    QP_MEMBER_PLANES,
    QP_MEMBER_SCALE, /* these three are in the order of qp_role */
    QP_MEMBER_BIAS,
    QP_MEMBER_OFFSET,
    QP_MEMBER_LEVELS,
    QP_MEMBER_DATA,
    QP_MEMBER_END
} qp_member;

extern const char *const qp_member_names[QP_MEMBER_END];
#define QP_CHECKSUMS_NAME "checksums"

/* What a group's digest covers. */
typedef struct qp_node {
    qp_attributes attributes;
    struct {
        qp_dtype dtype; /* of a dataset */
        bool is_group;
        uint64_t digest; /* of a group */
    } members[QP_MEMBER_END];
    uint64_t *checksums;
    int64_t checksum_count;
} qp_node;

qp_status qp_node_digest(const qp_node *node, uint64_t *out, qp_error *error);
/* The dataset that holds a member. Only the tensor's shape, type and groups count. */
qp_dataset_spec qp_member_spec(const qp_tensor *tensor, qp_member member, qp_dtype dtype);
/* Where a member of a packed tensor keeps its floats, or NULL for the planes and for data. */
qp_floats *qp_member_floats(const qp_tensor *tensor, qp_member member);

/* ---- Reading: opening checks everything but the data ---- */

typedef struct qp_stored_node {
    hid_t group;
    qp_node node;
    qp_tensor header; /* no storage; no planes for an array */
    qp_dataset datasets[QP_MEMBER_END];
    struct qp_stored_node *groups[QP_MEMBER_END];
    uint64_t digest;
    int64_t stored_bytes;
    const qp_filter *filter; /* of any of its datasets */
    bool has_extensions;
} qp_stored_node;

/* Sets `*out` even when it fails. The caller compares the digest with the index. */
qp_status qp_node_open(const qp_container *container, hid_t parent, const char *name,
                       qp_stored_node **out, qp_error *error);
void qp_stored_node_drop(qp_stored_node **stored);
qp_block_checks qp_member_checks(const qp_stored_node *stored, qp_member member);
/* The low planes that a limit on the bits leaves out. 0 is no limit. */
qp_status qp_node_planes_over(const qp_stored_node *stored, int max_bits, int *out,
                              qp_error *error);

typedef struct qp_reading {
    const qp_backend *backend;
    bool maps;
    int skipped_planes;
} qp_reading;

/* A window has the tensor's whole shape, but holds only these elements and their parameters.
 * Unless that is all of them, it may only be decoded there, or cut down by qp_tensor_slice. */
qp_status qp_node_read_window(const qp_stored_node *stored, qp_reading how, int64_t first,
                              int64_t count, qp_tensor **out, qp_error *error);
/* Elements of a kept tensor. The second leaves `*out` NULL if they are not mapped. */
qp_status qp_node_read_elements(const qp_stored_node *stored, const qp_backend *backend,
                                int64_t first, int64_t count, void *out, qp_error *error);
qp_status qp_node_map_elements(const qp_stored_node *stored, int64_t first, int64_t count,
                               qp_storage **out, qp_error *error);
int64_t qp_node_memory_bytes(const qp_stored_node *stored);
/* About how many elements, with their parameters, make a piece to work on. */
int64_t qp_node_piece(const qp_stored_node *stored);
qp_status qp_node_verify(const qp_stored_node *stored, qp_error *error);

/* ---- Writing: a plan knows its digest before anything is written ---- */

typedef struct qp_node_plan {
    qp_node node;
    qp_dataset_input inputs[QP_MEMBER_END];
    struct qp_node_plan *groups[QP_MEMBER_END];
    qp_tensor *aligned; /* a copy of a view that has other bits in its first or last byte */
    hid_t extended;     /* a stored group whose extensions are to be copied */
    uint64_t digest;
} qp_node_plan;

/* Each sets `*out` even when it fails, and its arguments must outlive the plan.
 * Give the first either a tensor or a feed. */
qp_status qp_node_plan_new(const qp_tensor *tensor, qp_feed *feed, const qp_writer_options *options,
                           qp_node_plan **out, qp_error *error);
qp_status qp_node_plan_copy(const qp_stored_node *stored, int skipped_planes,
                            const qp_writer_options *options, qp_node_plan **out, qp_error *error);
/* No less than what it adds to a file under that name, compressed or not. */
int64_t qp_node_plan_bytes(const qp_node_plan *plan, const char *link);
qp_status qp_node_write(const qp_node_plan *plan, const qp_container *container, hid_t parent,
                        const char *name, qp_error *error);
void qp_node_plan_drop(qp_node_plan **plan);

#endif
