/* A back end: the few primitives from which lib/ops/ composes everything else.
 * Their arguments are already checked, and their arrays are in a feed's plain form. */
#ifndef QP_CORE_BACKEND_H
#define QP_CORE_BACKEND_H

#include "core/feed.h"
#include "core/jobs.h"
#include "core/quantize_job.h"
#include "core/tensor.h"

/* What decides the planes that some integers need. */
typedef struct qp_span {
    uint64_t magnitudes; /* the OR of all values, with the negative ones inverted */
    bool negative;
} qp_span;

enum { QP_UPLOAD_PIECE = 8 << 20 };

/* Puts some bytes of a longer run in host memory. */
typedef qp_status qp_filler(void *context, int64_t offset, int64_t nbytes, void *out,
                            qp_error *error);

struct qp_backend {
    const char *name, *device;
    /* The elements of a temporary that is made and used piece by piece. */
    int64_t slab;
    qp_status (*allocate)(size_t nbytes, qp_block *out, qp_error *error);
    void (*release)(qp_block block);
    /* Bytes from the host, and to it. Only a back end on another device has these. An upload asks
     * for pieces of QP_UPLOAD_PIECE in order, and sends each while the next is filled. */
    qp_status (*upload)(qp_filler *fill, void *context, int64_t nbytes, void *to, qp_error *error);
    qp_status (*download)(const void *from, size_t nbytes, void *to, qp_error *error);
    /* Copies all `count` elements of a checked array on this back end into the plain form. */
    qp_status (*copy_array)(const qp_array *array, int64_t count, void *out, qp_error *error);

    /* Writers of planes leave every bit outside their `count` elements as it is. */

    /* Stores the low bits of each value. With no planes it only measures. `span` is optional. */
    qp_status (*pack)(const void *values, qp_dtype dtype, int64_t count, qp_planes out,
                      qp_span *span, qp_error *error);
    /* Codes that do not fit `dtype` wrap. */
    qp_status (*unpack)(qp_planes codes, int64_t count, qp_dtype dtype, void *out, qp_error *error);
    qp_status (*dequantize)(const qp_tensor *tensor, int64_t first, int64_t count, qp_dtype dtype,
                            void *out, qp_error *error);

    /* Fills an empty set with the feed's values. */
    qp_status (*collect_distinct)(qp_feed *feed, qp_value_set *set, qp_error *error);
    qp_status (*weigh_columns)(const qp_column_job *job, bool *any, qp_error *error);
    /* Adds the job's groups, which are short, to the survey. */
    qp_status (*survey)(const qp_quantize_job *job, qp_survey *survey, qp_error *error);
    /* The same for QP_BY_STEP. Only the CPU has this, and that method. */
    void (*survey_steps)(const qp_quantize_job *job, qp_step_survey *survey);
    /* Nothing is encoded if the job's method does not suit some value, or its feed fails. */
    qp_status (*quantize)(const qp_quantize_job *job, bool *encoded, qp_error *error);

    /* core/jobs.h describes these. One that fails for lack of memory has written to no input. */

    /* Under QP_CHECK, a result that does not fit is QP_ERROR_OVERFLOW, with no message. */
    qp_status (*map)(const qp_map_job *job, qp_error *error);
    qp_status (*copy)(const qp_copy_job *jobs, int64_t count, qp_error *error);
    qp_status (*fold)(const qp_fold_job *job, qp_error *error);
    qp_status (*tally)(const qp_tally_job *job, qp_error *error);
    qp_status (*gather)(const qp_index_job *job, qp_error *error);
    /* Of equal indices, the last wins. */
    qp_status (*scatter)(const qp_index_job *job, qp_error *error);
    qp_status (*select)(const qp_select_job *job, qp_error *error);
    qp_status (*sort)(const qp_sort_job *job, qp_error *error);
    qp_status (*random)(const qp_random_job *job, qp_error *error);
    qp_status (*matmul)(const qp_matmul_job *job, qp_error *error);
    qp_status (*linear)(const qp_linear_job *job, qp_error *error);
    /* The least and greatest of some codes. Only this brings numbers back to the host. */
    qp_status (*measure)(qp_planes codes, int64_t count, qp_bounds *out, qp_error *error);
};

/* The best table for this processor. */
const qp_backend *qp_cpu_backend(void);
/* Fails in a build without CUDA, and where that GPU cannot be used. -1 means the one in use. */
qp_status qp_cuda_backend(int gpu, const qp_backend **out, qp_error *error);
/* NULL names the CPU. */
bool qp_names_host(const char *device);
qp_status qp_find_backend(const char *device, const qp_backend **out, qp_error *error);
qp_status qp_check_same_backend(const qp_backend *a, const qp_backend *b, qp_error *error);

/* Bytes from any back end to any. */
qp_status qp_transfer(const qp_backend *source, const void *from, size_t nbytes,
                      const qp_backend *target, void *to, qp_error *error);

#endif
