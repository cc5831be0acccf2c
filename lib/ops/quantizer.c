/* The passes and results that the quantizers share. */
#include "ops/quantizer.h"

#include "ops/floats.h"

#include <stdio.h>

/* This bounds the memory for a run's errors. */
static int64_t most_run_groups(const qp_feed *feed) {
    return feed->backend->slab / 8;
}

qp_status qp_next_run(qp_feed *feed, qp_quantize_job *job, qp_error *error) {
    job->dtype = feed->dtype;
    job->first_group += job->group_count;
    int64_t fitting =
        qp_min(qp_max(qp_feed_slab(feed) / job->groups.size, 1), most_run_groups(feed));
    job->group_count = qp_min(fitting, qp_group_count(&job->groups) - job->first_group);
    job->feed = job->groups.size > qp_feed_slab(feed) ? feed : NULL;
    if (!job->group_count || job->feed)
        return QP_OK;
    int64_t first = qp_group_start(&job->groups, job->first_group);
    int64_t end = qp_group_start(&job->groups, job->first_group + job->group_count);
    return feed->read(feed, first, end - first, &job->values, error);
}

qp_status qp_encode_runs(qp_feed *feed, qp_quantize_job job, bool *encoded, qp_error *error) {
    *encoded = true;
    do {
        QP_TRY(qp_next_run(feed, &job, error));
        if (job.group_count)
            QP_TRY(feed->backend->quantize(&job, encoded, error));
    } while (job.group_count && *encoded);
    return QP_OK;
}

qp_status qp_find_steady_columns(qp_feed *feed, qp_grouping groups, qp_storage **out,
                                 qp_error *error) {
    qp_column_job search = {.dtype = feed->dtype, .groups = groups};
    int64_t rows = qp_min(groups.shape[0], QP_SAMPLED_ELEMENTS / groups.columns);
    if (rows < QP_SAMPLED_ROWS)
        return QP_OK;
    QP_TRY(feed->read(feed, 0, rows * groups.columns, &search.values, error));
    QP_SCOPED(qp_storage_drop) qp_storage *columns = NULL;
    QP_TRY(qp_storage_new(feed->backend, groups.shape[1] * sizeof *search.out, &columns, error));
    search.row_step = rows / QP_SAMPLED_ROWS * groups.columns;
    search.out = (qp_steady_column *)columns->bytes;
    bool any;
    QP_TRY(feed->backend->weigh_columns(&search, &any, error));
    if (any)
        qp_storage_retain(*out = columns);
    return QP_OK;
}

qp_status qp_give_levels(qp_tensor *tensor, const void *levels, qp_dtype dtype, qp_error *error) {
    const qp_backend *backend = qp_backend_of(tensor);
    int64_t count = tensor->level_count = INT64_C(1) << qp_tensor_bits(tensor);
    QP_TRY(qp_floats_allocate(&tensor->levels, backend, dtype, count, error));
    return qp_transfer(qp_cpu_backend(), levels, count * qp_dtype_size(dtype), backend,
                       tensor->levels.data, error);
}

static qp_status allocate_parameter(const qp_feed *feed, qp_quantize_job *job, qp_tensor *tensor,
                                    qp_role role, qp_error *error) {
    const qp_backend *backend = qp_backend_of(tensor);
    qp_parameter *parameter = &tensor->params[role];
    qp_shape shape = qp_shape_of_matrix(job->groups.shape[0], job->groups.shape[1]);
    if (!job->grid) {
        QP_TRY(qp_floats_allocate_in(feed->spill, &parameter->array, backend,
                                     job->dtype == QP_FLOAT64 ? QP_FLOAT64 : QP_FLOAT32, shape.size,
                                     error));
        *(role == QP_SCALE ? &job->scales : &job->biases) = parameter->array.data;
        return QP_OK;
    }
    qp_code_type type = {QP_MAX_LEVEL_BITS, false};
    QP_TRY(qp_tensor_allocate_in(feed->spill, backend, &shape, type, QP_FLOAT32, &parameter->nested,
                                 error));
    *(role == QP_SCALE ? &job->scale_codes : &job->bias_codes) = parameter->nested->planes;
    if (role == QP_SCALE)
        return qp_give_levels(parameter->nested, job->grid->levels, QP_FLOAT32, error);
    parameter->nested->params[QP_SCALE].scalar = -qp_bias_unit(job->type.bits);
    return QP_OK;
}

qp_status qp_allocate_quantized(qp_feed *feed, const qp_shape *shape, qp_quantize_job *job,
                                qp_tensor **out, qp_error *error) {
    QP_TRY(qp_tensor_allocate_in(feed->spill, feed->backend, shape, job->type, feed->dtype, out,
                                 error));
    qp_tensor *tensor = *out;
    job->codes = tensor->planes;
    tensor->groups = job->groups;
    tensor->params[QP_OFFSET].scalar = job->offset;
    QP_TRY(allocate_parameter(feed, job, tensor, QP_SCALE, error));
    if (!job->type.is_signed)
        return allocate_parameter(feed, job, tensor, QP_BIAS, error);
    /* The codes of one signed bit are -1 and 0. */
    tensor->params[QP_BIAS].scalar = job->type.bits == 1 ? 0.5 : 0;
    return QP_OK;
}

/* One group is Caffe2's case: a scale and a bias that are plain numbers. */
static qp_status make_parameters_scalar(qp_tensor *tensor, qp_error *error) {
    for (qp_role role = 0; role < QP_ROLE_END; role++) {
        qp_parameter *parameter = &tensor->params[role];
        qp_floats floats = parameter->array;
        if (!floats.storage)
            continue;
        uint64_t pattern;
        QP_TRY(qp_transfer(qp_backend_of(tensor), floats.data, qp_dtype_size(floats.dtype),
                           qp_cpu_backend(), &pattern, error));
        qp_parameter_drop(parameter);
        parameter->scalar = qp_float_value(floats.dtype, &pattern);
    }
    tensor->groups = (qp_grouping){0};
    return QP_OK;
}

qp_status qp_blame_values(qp_feed *feed, qp_error *error) {
    QP_TRY_IN(qp_check_finite(feed, error), error, "cannot quantize");
    return QP_FAIL(error, QP_ERROR_ARGUMENT, "the values changed while they were read");
}

qp_status qp_encode_measuring(qp_feed *feed, qp_quantize_job job, const char *method,
                              qp_tensor *tensor, qp_error *error) {
    QP_SCOPED(qp_storage_drop) qp_storage *errors = NULL;
    int64_t run_groups = qp_min(qp_group_count(&job.groups), most_run_groups(feed));
    QP_TRY(qp_storage_new(feed->backend, run_groups * sizeof *job.errors, &errors, error));
    qp_error_tally tally = {0};
    job.errors = (qp_group_error *)errors->bytes;
    job.tally = &tally;
    bool encoded;
    QP_TRY(qp_encode_runs(feed, job, &encoded, error));
    if (!encoded)
        return qp_blame_values(feed, error);
    if (qp_group_count(&job.groups) == 1)
        QP_TRY(make_parameters_scalar(tensor, error));
    tensor->quality = (qp_quality){"", qp_relative_error(tally.whole), tally.worst_row};
    snprintf(tensor->quality.method, sizeof tensor->quality.method, "%s", method);
    return QP_OK;
}
