/* Tensors that a table of levels holds without rounding. */
#include "ops/quantizer.h"

#include <math.h>

/* Longer rows are cut, since a group is read whole. */
enum { LONGEST_TERNARY_ROW = 1 << 20 };

typedef struct {
    double value;
    int position;
} level;

static int compare_levels(const void *left, const void *right) {
    double a = ((const level *)left)->value, b = ((const level *)right)->value;
    return a != b ? (a > b) - (a < b) : !!signbit(b) - !!signbit(a);
}

/* Numbers the values in ascending order. Minus zero gets its own code only if one is spare. */
static bool assign_codes(qp_value_set *set, qp_dtype dtype, int capacity, double *table) {
    level sorted[QP_MAX_LEVELS + 1];
    for (int i = 0; i < set->count; i++) {
        sorted[i] = (level){qp_float_value(dtype, &set->patterns[i]), i};
        if (!isfinite(sorted[i].value))
            return false;
    }
    qsort(sorted, set->count, sizeof sorted[0], compare_levels);
    int code = -1;
    for (int i = 0; i < set->count; i++) {
        code += !(i && set->count > capacity && sorted[i].value == sorted[i - 1].value);
        if (code == capacity)
            return false;
        table[code] = sorted[i].value;
        set->codes[sorted[i].position] = code;
    }
    return true;
}

/* Runs the job. It leaves `*out` NULL if some value does not suit the method. */
static qp_status encode(qp_feed *feed, qp_quantize_job job, const double *table, qp_tensor **out,
                        qp_error *error) {
    const qp_backend *backend = feed->backend;
    QP_SCOPED(qp_tensor_drop) qp_tensor *tensor = NULL;
    QP_TRY(qp_tensor_allocate_in(feed->spill, backend, &feed->shape, job.type, feed->dtype, &tensor,
                                 error));
    if (job.method == QP_BY_SIGN) {
        tensor->groups = job.groups;
        QP_TRY(qp_floats_allocate_in(feed->spill, &tensor->params[QP_SCALE].array, backend,
                                     feed->dtype, qp_group_count(&job.groups), error));
    }
    job.codes = tensor->planes;
    job.scales = tensor->params[QP_SCALE].array.data;
    bool encoded;
    QP_TRY(qp_encode_runs(feed, job, &encoded, error));
    if (!encoded)
        return QP_OK;
    float narrowed[QP_MAX_LEVELS];
    bool is_wide = feed->dtype == QP_FLOAT64;
    for (int i = 0; !is_wide && i < QP_MAX_LEVELS; i++)
        narrowed[i] = (float)table[i];
    QP_TRY(is_wide ? qp_give_levels(tensor, table, QP_FLOAT64, error)
                   : qp_give_levels(tensor, narrowed, QP_FLOAT32, error));
    tensor->quality = (qp_quality){.method = "exact"};
    *out = qp_tensor_take(&tensor);
    return QP_OK;
}

static qp_status try_table(qp_feed *feed, qp_code_type type, qp_tensor **out, qp_error *error) {
    int capacity = 1 << type.bits;
    qp_value_set set = {.limit = capacity + 1};
    QP_TRY(feed->backend->collect_distinct(feed, &set, error));
    double table[QP_MAX_LEVELS] = {0};
    if (set.count > set.limit || !assign_codes(&set, feed->dtype, capacity, table))
        return QP_OK;
    /* The groups only divide up the work. */
    qp_quantize_job job = {.method = QP_BY_TABLE,
                           .groups = qp_grouping_of(&feed->shape, 0, QP_SHORT_GROUP),
                           .type = type,
                           .distinct = &set};
    return encode(feed, job, table, out, error);
}

qp_status qp_quantize_exactly(qp_feed *feed, int bits, const qp_grouping *groups, qp_tensor **out,
                              qp_error *error) {
    qp_code_type type = {(int)qp_min(bits, QP_MAX_LEVEL_BITS), false};
    QP_TRY(try_table(feed, type, out, error));
    if (bits < 2)
        return QP_OK;
    /* Ternary weights often have a magnitude for each row, or each group. */
    static const double signs[QP_MAX_LEVELS] = {-1, 0, 1};
    qp_quantize_job job = {.method = QP_BY_SIGN, .type = type};
    job.groups = qp_grouping_of(&feed->shape, groups->axis, LONGEST_TERNARY_ROW);
    if (!*out && job.groups.size != groups->size)
        QP_TRY(encode(feed, job, signs, out, error));
    job.groups = *groups;
    return *out || groups->size > LONGEST_TERNARY_ROW ? QP_OK
                                                      : encode(feed, job, signs, out, error);
}
