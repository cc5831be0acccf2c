/* Finds columns that hold nearly the same value in every row.
 *
 * Such a column acts as a bias, and models can pair it with a huge activation, as GPT-2's embedding
 * does. Ordinary rounding would bury its small variation in noise, so its errors count for more. */
#include "ops/quantizer.h"

enum {
    SAMPLED_ROWS = 32,
    /* A steady column's variance is this many times less than its square, and than its group's. */
    STEADINESS = 32,
    GREATEST_WEIGHT = 256
};

typedef struct {
    const char *values;
    qp_dtype dtype;
    int64_t row_step; /* in elements */
} row_sample;

static double sampled(const row_sample *sample, int row, int64_t column) {
    int64_t element = row * sample->row_step + column;
    return qp_float_value(sample->dtype, sample->values + element * qp_dtype_size(sample->dtype));
}

static double variance(const row_sample *sample, int64_t column) {
    double origin = sampled(sample, 0, column), sum = 0, squares = 0;
    for (int row = 1; row < SAMPLED_ROWS; row++) {
        double difference = sampled(sample, row, column) - origin;
        sum += difference;
        squares += difference * difference;
    }
    return (squares - sum * sum / SAMPLED_ROWS) / SAMPLED_ROWS;
}

/* Most columns change sign within a few rows. */
static bool keeps_its_sign(const row_sample *sample, int64_t column) {
    double first = sampled(sample, 0, column);
    for (int row = 1; row < SAMPLED_ROWS; row++)
        if (!(sampled(sample, row, column) * first > 0))
            return false;
    return true;
}

/* Only the steadiest column of a group gains, since its bias can be tuned to one value at no great
 * cost to the rest. */
static qp_steady_column weigh_group(const row_sample *sample, int64_t first, int length) {
    qp_steady_column found = {0};
    bool one_signed[QP_SHORT_GROUP], any = false;
    for (int i = 0; i < length; i++)
        any |= one_signed[i] = keeps_its_sign(sample, first + i);
    double least = INFINITY, total = 0;
    for (int i = 0; any && i < length; i++) {
        double spread = variance(sample, first + i), value = sampled(sample, 0, first + i);
        total += spread;
        if (one_signed[i] && spread * STEADINESS < value * value && spread < least) {
            least = spread;
            found.position = i;
        }
    }
    if (least * STEADINESS < total / length)
        found.weight = (float)fmin(total / length / least / 8, GREATEST_WEIGHT);
    return found;
}

qp_status qp_find_steady_columns(qp_feed *feed, const qp_grouping *groups, qp_steady_column **out,
                                 qp_error *error) {
    int64_t rows = qp_min(groups->shape[0], QP_SAMPLED_ELEMENTS / groups->columns);
    if (rows < SAMPLED_ROWS || groups->size > QP_SHORT_GROUP)
        return QP_OK;
    const void *values;
    QP_TRY(feed->read(feed, 0, rows * groups->columns, &values, error));
    row_sample sample = {values, feed->dtype, rows / SAMPLED_ROWS * groups->columns};
    for (int64_t group = 0; group < groups->shape[1]; group++) {
        int64_t first = group * groups->size;
        qp_steady_column found =
            weigh_group(&sample, first, (int)qp_min(groups->size, groups->columns - first));
        if (found.weight == 0)
            continue;
        if (!*out && !(*out = calloc(groups->shape[1], sizeof **out)))
            return QP_FAIL_MEMORY(error);
        (*out)[group] = found;
    }
    return QP_OK;
}
