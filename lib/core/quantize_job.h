/* What lib/ops/ and a back end tell each other while quantizing. */
#ifndef QP_CORE_QUANTIZE_JOB_H
#define QP_CORE_QUANTIZE_JOB_H

#include "core/planes.h"

#include <float.h>
#include <math.h>

enum {
    /* Longer groups are fitted through a histogram, and always get float parameters. */
    QP_SHORT_GROUP = 256,
    QP_MAX_LEVELS = 1 << QP_MAX_LEVEL_BITS,
    /* Octave k holds the scales from 2^(k + QP_LOWEST_OCTAVE) to twice that: all of float32. */
    QP_LOWEST_OCTAVE = -150,
    QP_OCTAVES = 278,
    QP_SAMPLED_ROWS = 32,
    /* The longest group with one step. With steady columns, each span of it has a bias too. */
    QP_STEP_GROUP = 8192,
    QP_STEADY_SPAN = 32,
    QP_STEADY_BIAS_BITS = 5 /* after the point */
};

/* The bit patterns of a tensor's distinct values. It has room for both zeros.
 * A count above the limit means that there are too many. */
typedef struct qp_value_set {
    int count, limit;
    uint64_t patterns[QP_MAX_LEVELS + 1];
    uint8_t codes[QP_MAX_LEVELS + 1];
} qp_value_set;

/* Counts of groups, and nothing else, so that two surveys add up as arrays. */
typedef struct qp_survey {
    int64_t scales[QP_OCTAVES]; /* those that may want a scale in each octave */
    int64_t far_groups;         /* those that lie well away from zero */
    int64_t with_zero, out_of_range, not_finite;
} qp_survey;

typedef struct qp_step_survey {
    int64_t zeros, positives;
    double reach; /* the most that a group's peak exceeds its typical magnitude by, as a ratio */
    double least_peak; /* of any group */
    bool not_finite;
} qp_step_survey;

#define QP_EMPTY_STEP_SURVEY ((qp_step_survey){.least_peak = INFINITY})

/* A normal level leaves these bits of its float clear, so that a bias code fits beside it. */
enum { QP_SPARE_SCALE_BITS = 0xff };

/* The scales that an 8-bit code can name. Level 0 is zero. Each octave in use has `count` evenly
 * spaced levels from `first` on, the last of them at its top. */
typedef struct qp_scale_grid {
    float levels[QP_MAX_LEVELS];
    int first[QP_OCTAVES], count[QP_OCTAVES];
} qp_scale_grid;

/* Sums over one group, in units of 4^exponent. */
typedef struct qp_group_error {
    float squared_error, squared_values;
    int exponent;
} qp_group_error;

/* The same for many groups, since float64 values would overflow plain sums. */
typedef struct qp_square_sums {
    double error, values;
    int exponent;
} qp_square_sums;

typedef struct qp_error_tally {
    qp_square_sums whole, row; /* the finished rows, and the one under way */
    double worst_row;
} qp_error_tally;

QP_INLINE double qp_relative_error(qp_square_sums sums) {
    return sums.values > 0 ? sqrt(sums.error / sums.values) : 0;
}

/* A place in a group whose squared error counts `weight` times, or none if that is 0. */
typedef struct qp_steady_column {
    int position;
    float weight;
} qp_steady_column;

/* Looks for a steady column in each group of a row, among QP_SAMPLED_ROWS rows. */
typedef struct qp_column_job {
    const void *values;
    qp_dtype dtype;
    int64_t row_step; /* in elements */
    qp_grouping groups;
    qp_steady_column *out;
} qp_column_job;

typedef enum qp_quantize_method {
    QP_BY_TABLE,   /* codes from `distinct` */
    QP_BY_SIGN,    /* codes 0, 1, 2 for -scale, 0, scale */
    QP_BY_FITTING, /* the scale and bias with the least error */
    QP_BY_STEP /* signed codes under a scale of about `step` times a group's typical magnitude */
} qp_quantize_method;

/* A run of whole groups. `distinct`, `grid` and `tally` are on the host. */
typedef struct qp_quantize_job {
    qp_quantize_method method;
    const void *values;   /* from the start of first_group */
    struct qp_feed *feed; /* in their place, for one group that is too long to read at once */
    qp_dtype dtype;
    qp_grouping groups;
    int64_t first_group, group_count;
    qp_code_type type; /* signed means symmetric */
    double offset;     /* subtracted from every value */
    float step;
    const qp_value_set *distinct;
    const qp_steady_column *steady; /* NULL, or one for each group or steady span of a row */
    const qp_scale_grid *grid;      /* NULL for float parameters */

    /* The whole result, less the parameters that it lacks. Fitted floats have 32 bits or more. */
    qp_planes codes, scale_codes, bias_codes;
    void *scales, *biases;
    qp_group_error *errors; /* when rounding, room for one for each group of the run */
    qp_error_tally *tally;  /* to which they are then added */
} qp_quantize_job;

/* ldexp, without the call for ordinary exponents. */
QP_INLINE double qp_times_power_of_two(double value, int exponent) {
    if (abs(exponent) >= DBL_MAX_EXP - 1)
        return ldexp(value, exponent);
    uint64_t bits = (uint64_t)(exponent + DBL_MAX_EXP - 1) << (DBL_MANT_DIG - 1);
    double power;
    memcpy(&power, &bits, sizeof power);
    return value * power;
}

/* With a grid, a group's bias is minus its 8-bit code times this. */
QP_INLINE float qp_bias_unit(int bits) {
    return (float)(1 << bits) / QP_MAX_LEVELS;
}

/* In steps, rounded up, under QP_BY_STEP. */
QP_INLINE int qp_greatest_bias(const qp_quantize_job *job) {
    return job->steady ? ((1 << job->bias_codes.type.bits >> QP_STEADY_BIAS_BITS) + 1) / 2 : 0;
}

QP_INLINE size_t qp_job_value_size(const qp_quantize_job *job) {
    return job->dtype == QP_FLOAT64 ? 8 : job->dtype == QP_FLOAT32 ? 4 : 2;
}

QP_INLINE const void *qp_job_values_at(const qp_quantize_job *job, int64_t element) {
    int64_t skipped = element - qp_group_start(&job->groups, job->first_group);
    return (const char *)job->values + skipped * qp_job_value_size(job);
}

#endif
