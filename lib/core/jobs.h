/* The work that lib/ops/ hands to a back end's primitives.
 *
 * Planes are on that back end, and lie within a tensor's storage. Outputs overlap no input, unless
 * a job says so. An optional output is left out by giving it no planes. Indices are in range and
 * not negative. No job is empty. */
#ifndef QP_CORE_JOBS_H
#define QP_CORE_JOBS_H

#include <qplanes/compute.h>

#include "core/bounds.h"
#include "core/planes.h"

enum { QP_MAX_OPERANDS = 3 };

/* Planes; or, if they have no base, a constant of their type. */
typedef struct qp_input {
    qp_planes planes;
    bool repeats; /* the first element stands for all */
    qp_wide constant;
} qp_input;

/* Runs a circuit on each element. `out` may be the very elements of an input. */
typedef struct qp_map_job {
    qp_operation operation;
    qp_input inputs[QP_MAX_OPERANDS];
    int64_t count;
    qp_code_type exact; /* holds every result */
    bool clamps;        /* a power is clamped to `exact` at each step */
    qp_overflow overflow;
    qp_planes out; /* with no base, the job only checks that the results fit its type */
} qp_map_job;

/* Whether some results may have to be checked or saturated. */
QP_INLINE bool qp_map_narrows(const qp_map_job *job) {
    return job->overflow != QP_WRAP && !qp_code_type_fits(job->exact, job->out.type);
}

/* The planes that the circuit fills. */
QP_INLINE qp_code_type qp_map_computed_type(const qp_map_job *job) {
    qp_code_type wide = {(int)qp_max(job->exact.bits, job->out.type.bits), job->exact.is_signed};
    return qp_map_narrows(job) ? wide : job->out.type;
}

/* The steps are in elements. */
typedef struct qp_axis {
    int64_t length, from, to;
} qp_axis;

/* Two more than a tensor, since an axis is split to repeat it or to fill fields. */
enum { QP_MAX_AXES = QP_MAX_RANK + 2 };

/* The axes are as qp_copy_simplify leaves them. Both sides have the same number of planes. */
typedef struct qp_copy_job {
    qp_planes from, to;
    int ndim;
    qp_axis *axes;
} qp_copy_job;

/* Merges the axes where it can, and leaves at least one. Their `to` steps are then positive, and
 * each is at least the reach of those after it. Returns false if there is nothing to copy. */
bool qp_copy_simplify(qp_copy_job *job);

/* Elements seen as [outer, length, inner]. A line is the `length` of them along the middle axis. */
typedef struct qp_lines {
    int64_t outer, length, inner;
} qp_lines;

/* Reduces each line to [outer, inner], or scans it. */
typedef struct qp_fold_job {
    qp_reduction reduction; /* QP_SUM, QP_PRODUCT, QP_MIN or QP_MAX */
    qp_planes in;
    qp_lines lines;
    bool cumulative;
    bool clamps; /* a product is clamped to `out`'s type, and otherwise results wrap */
    /* If there are any, each line is cut at these ends, and gives [outer, segments, inner]. */
    qp_planes ends;
    int64_t segments;
    qp_planes out;     /* up to 128 planes */
    qp_planes indices; /* optional: where each extreme is */
} qp_fold_job;

/* Folds each value into the bin that its key names. */
typedef struct qp_tally_job {
    qp_reduction reduction; /* QP_SUM, QP_MIN or QP_MAX */
    qp_planes keys;         /* the bin is the key less the least value of its type */
    qp_planes values;       /* optional: without them, it counts */
    int64_t count, bins;
    int64_t initial;
    qp_planes out; /* under 64 planes; sums wrap */
    int64_t rows;  /* if above 1, each row has `count` keys and `bins` bins of its own */
} qp_tally_job;

/* Moves items, [outer, count, inner], from or to a table of the same type. */
typedef struct qp_index_job {
    qp_planes table, items, indices;
    qp_lines lines; /* of the table */
    int64_t count;
    bool per_element; /* the indices have the items' shape, and not just `count` */
} qp_index_job;

typedef enum qp_selection {
    QP_COMPRESS, /* from `all` to `chosen` */
    QP_DEPOSIT,  /* the other way */
    QP_LOCATE    /* their positions, to `chosen` */
} qp_selection;

typedef struct qp_select_job {
    qp_selection selection;
    qp_planes mask, all, chosen;
    int64_t count; /* of the mask, which is one plane */
    int64_t chosen_count;
} qp_select_job;

/* Sorts each line stably, and writes its first `keep` to [outer, keep]. If `inner` is above 1,
 * those elements make one key, and only indices are written, ascending. */
typedef struct qp_sort_job {
    qp_planes in;
    qp_lines lines;
    int64_t keep;
    bool descending;
    qp_planes values, indices; /* each optional */
} qp_sort_job;

typedef enum qp_distribution { QP_UNIFORM, QP_BERNOULLI, QP_NORMAL } qp_distribution;

/* No normal draw is this far from the mean, in deviations. */
enum { QP_NORMAL_REACH = 9 };

typedef struct qp_random_job {
    qp_distribution distribution;
    uint64_t seed;
    uint64_t low, span; /* uniform: low to low + span, which wraps */
    double mean, deviation;
    int64_t count;
    qp_planes out;
} qp_random_job;

/* For each batch, compares the rows of a, [m, k], with those of b, [n, k], giving [m, n]. */
typedef struct qp_matmul_job {
    bool hamming; /* count the differences, between operands of one type; or else dot products */
    qp_planes a, b;
    int64_t batches, a_step, b_step, m, n, k;
    qp_planes out; /* results wrap */
} qp_matmul_job;

/* Floats, [rows, inputs], times the values of a matrix, giving [rows, outputs] of the same type. */
typedef struct qp_linear_job {
    const qp_tensor *weights; /* the handle is on the host */
    bool inputs_first, int8;  /* as in qp_linear_options */
    int64_t rows, inputs, outputs;
    qp_dtype dtype, bias_dtype;
    const void *x, *bias; /* the bias is optional */
    void *out;
} qp_linear_job;

#endif
