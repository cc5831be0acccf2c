/* Compares two models, tensor by tensor. */
#include "convert/progress.h"
#include "convert/values.h"
#include "core/parallel.h"
#include "kernels/codes.h"

#include <math.h>

enum { TILE = 1 << 10, TASK = 1 << 15, SMALL_FLOATS = 1 << 16 };

typedef struct {
    double squared_error, squared_first, largest;
} tally;

typedef struct {
    qp_any_model models[2];
    qp_meter meter;
    float *tables[QP_DTYPE_END]; /* each value of a float type of up to 16 bits */

    qp_dtype dtypes[2];
    const char *values[2];
    tally tallies[QP_CURSOR_STEP / TASK];
} comparison;

static void drop_comparison(comparison *job) {
    qp_any_model_drop(&job->models[0]);
    qp_any_model_drop(&job->models[1]);
    for (qp_dtype dtype = 0; dtype < QP_DTYPE_END; dtype++)
        free(job->tables[dtype]);
}

static qp_status prepare_table(comparison *job, qp_dtype dtype, qp_error *error) {
    if (job->tables[dtype] || !qp_dtype_is_float(dtype) || qp_dtype_size(dtype) > sizeof(uint16_t))
        return QP_OK;
    if (!(job->tables[dtype] = malloc(SMALL_FLOATS * sizeof(float))))
        return QP_FAIL_MEMORY(error);
    for (uint32_t bits = 0; bits < SMALL_FLOATS; bits++)
        job->tables[dtype][bits] = (float)qp_float_value(dtype, &bits);
    return QP_OK;
}

static qp_wide integer_at(const comparison *job, int side, int64_t position) {
    size_t size = qp_dtype_size(job->dtypes[side]);
    uint64_t bits = 0;
    memcpy(&bits, job->values[side] + position * size, size);
    return value_of_code(bits, qp_dtype_range(job->dtypes[side]));
}

static void widen(const comparison *job, int side, int64_t first, int64_t count, double *out) {
    qp_dtype dtype = job->dtypes[side];
    size_t size = qp_dtype_size(dtype);
    const void *values = job->values[side] + first * size;
    const float *table = job->tables[dtype];
    if (dtype == QP_FLOAT64)
        memcpy(out, values, count * size);
    else if (dtype == QP_FLOAT32)
        for (int64_t i = 0; i < count; i++)
            out[i] = ((const float *)values)[i];
    else if (table)
        for (int64_t i = 0; i < count; i++)
            out[i] =
                table[size == 1 ? ((const uint8_t *)values)[i] : ((const uint16_t *)values)[i]];
    else
        for (int64_t i = 0; i < count; i++)
            out[i] = (double)integer_at(job, side, first + i);
}

/* Equal infinities do not differ, and nor do two NaNs. */
static double distance(double a, double b) {
    double apart = fabs(a - b);
    return !isnan(apart) ? apart : a == b || (isnan(a) && isnan(b)) ? 0 : INFINITY;
}

static void add(tally *sum, tally more) {
    sum->squared_error += more.squared_error;
    sum->squared_first += more.squared_first;
    sum->largest = more.largest > sum->largest ? more.largest : sum->largest;
}

static void compare_task(void *context, int64_t begin, int64_t end) {
    comparison *job = context;
    /* A double would lose the difference between two large integers. */
    bool is_exact = !qp_dtype_is_float(job->dtypes[0]) && !qp_dtype_is_float(job->dtypes[1]);
    double a[TILE], b[TILE];
    tally sum = {0};
    for (int64_t first = begin; first < end; first += TILE) {
        int64_t count = qp_min(TILE, end - first);
        widen(job, 0, first, count, a);
        widen(job, 1, first, count, b);
        for (int64_t i = 0; i < count; i++) {
            double apart =
                is_exact
                    ? fabs((double)(integer_at(job, 0, first + i) - integer_at(job, 1, first + i)))
                    : distance(a[i], b[i]);
            add(&sum, (tally){apart * apart, isfinite(a[i]) ? a[i] * a[i] : 0, apart});
        }
    }
    job->tallies[begin / TASK] = sum;
}

static qp_status measure(comparison *job, qp_values *sides[2], qp_difference *out,
                         qp_error *error) {
    int64_t size = sides[0]->shape.size;
    tally sum = {0};
    for (int64_t first = 0; first < size; first += QP_CURSOR_STEP) {
        int64_t count = qp_min(QP_CURSOR_STEP, size - first);
        QP_TRY(qp_meter_report(&job->meter, out->name, (double)first / (double)size, error));
        for (int side = 0; side < 2; side++) {
            QP_TRY(prepare_table(job, job->dtypes[side] = sides[side]->dtype, error));
            QP_TRY(qp_values_read(sides[side], first, count, (const void **)&job->values[side],
                                  error));
        }
        qp_parallel_for(count, TASK, compare_task, job);
        for (int64_t i = 0; i < qp_divide_up(count, TASK); i++)
            add(&sum, job->tallies[i]);
    }
    out->is_measured = true;
    out->largest_error = sum.largest;
    out->rmse = sum.largest ? sqrt(sum.squared_error / (double)size) : 0;
    out->relative_error = sum.largest ? sqrt(sum.squared_error / sum.squared_first) : 0;
    return QP_OK;
}

static qp_status compare_tensor(comparison *job, const char *name, qp_difference_user *use,
                                void *context, qp_error *error) {
    QP_SCOPED(qp_values_drop) qp_values first = {.dtype = QP_NO_DTYPE}, second = first;
    qp_values *sides[] = {&first, &second};
    qp_difference found = {.name = name};
    for (int side = 0; side < 2; side++) {
        const json_t *position = json_object_get(job->models[side].positions, name);
        qp_values *own = sides[side];
        if (!position)
            continue;
        QP_TRY(qp_values_open(own, &job->models[side], json_integer_value(position), error));
        found.sides[side] = (qp_compared){true, own->shape.ndim, own->shape.dims, own->shape.size,
                                          own->stored_bytes};
    }
    if (first.dtype && second.dtype && qp_shape_equal(&first.shape, &second.shape))
        QP_TRY(measure(job, sides, &found, error));
    job->meter.done++;
    return use(context, &found, error);
}

qp_status qp_compare_models(const char *first, const char *second, const qp_progress *progress,
                            qp_difference_user *use, void *context, qp_error *error) {
    QP_SCOPED(drop_comparison)
    comparison job = {.meter.progress = progress ? *progress : (qp_progress){0}};
    QP_TRY(qp_any_model_open(&job.models[0], first, error));
    QP_TRY(qp_any_model_open(&job.models[1], second, error));
    job.meter.total = (double)job.models[0].count;
    for (int side = 0; side < 2; side++)
        for (size_t i = 0; i < job.models[side].count; i++) {
            const char *name = qp_any_model_name(&job.models[side], i);
            if (!side || !json_object_get(job.models[0].positions, name))
                QP_TRY(compare_tensor(&job, name, use, context, error));
        }
    return QP_OK;
}
