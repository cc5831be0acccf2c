/* A back end: the few primitives from which lib/ops/ composes everything else.
 * Their arguments are already checked, and their arrays are in a feed's plain form. */
#ifndef QP_CORE_BACKEND_H
#define QP_CORE_BACKEND_H

#include "core/quantize_job.h"

/* What decides the planes that some integers need. */
typedef struct qp_span {
    uint64_t magnitudes; /* the OR of all values, with the negative ones inverted */
    bool negative;
} qp_span;

struct qp_backend {
    const char *name;
    void *(*allocate)(size_t nbytes);
    void (*release)(void *bytes);

    /* Writers of planes leave every bit outside their `count` elements as it is. */

    /* Stores the low bits of each value. With no planes it only measures. */
    qp_span (*pack)(const void *values, qp_dtype dtype, int64_t count, qp_planes out);
    /* Codes that do not fit `dtype` wrap. */
    void (*unpack)(qp_planes codes, int64_t count, qp_dtype dtype, void *out);
    /* Planes that `from` lacks become zeros. */
    void (*copy_bits)(qp_planes from, int64_t count, qp_planes to);
    void (*dequantize)(const qp_tensor *tensor, int64_t first, int64_t count, qp_dtype dtype,
                       void *out);

    /* Adds the values to the set. Returns false once it would pass its limit. */
    bool (*collect_distinct)(const void *values, qp_dtype dtype, int64_t count, qp_value_set *set);
    /* Adds the job's groups, which are short, to the survey. */
    void (*survey)(const qp_quantize_job *job, qp_survey *survey);
    /* Returns false if the job's method cannot encode some value, or its feed fails. */
    bool (*quantize)(const qp_quantize_job *job);
};

/* The best table for this processor. */
const qp_backend *qp_cpu_backend(void);

#endif
