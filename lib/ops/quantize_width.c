/* The fixed-width quantizer: chooses the form of the parameters. */
#include "ops/floats.h"
#include "ops/quantizer.h"

#include <math.h>

enum {
    /* With fewer groups, float parameters take less room than 8-bit ones with their table. */
    LEAST_GRID_GROUPS = 171
};

static qp_status survey_groups(qp_feed *feed, qp_quantize_job job, qp_survey *survey,
                               qp_error *error) {
    *survey = (qp_survey){0};
    do {
        QP_TRY(qp_next_run(feed, &job, error));
        if (job.group_count)
            QP_TRY(feed->backend->survey(&job, survey, error));
    } while (job.group_count && !survey->not_finite);
    return QP_OK;
}

/* Whether the offset is several times all of some group's values, which would drown in it. */
static bool dwarfs_a_group(const qp_quantize_job *job, const qp_survey *survey) {
    int octave = 0;
    while (octave < QP_OCTAVES && !survey->scales[octave])
        octave++;
    return fabs(job->offset) > ldexp(8, octave + QP_LOWEST_OCTAVE + job->type.bits);
}

/* Gives the job a grid, unless its groups need floats. A grid's ranges all reach zero, so a tensor
 * that lies far from zero also gets an offset. */
static qp_status plan_grid(qp_feed *feed, qp_quantize_job *job, qp_scale_grid *grid,
                           qp_error *error) {
    int64_t group_count = qp_group_count(&job->groups);
    if (job->groups.size > QP_SHORT_GROUP || group_count < LEAST_GRID_GROUPS)
        return QP_OK;
    qp_survey survey, centred;
    QP_TRY(survey_groups(feed, *job, &survey, error));
    if (survey.not_finite)
        return QP_OK;
    if (!job->type.is_signed && !survey.with_zero && survey.far_groups > group_count / 2) {
        QP_TRY(qp_typical_value(feed, qp_min(feed->shape.size, QP_SAMPLED_ELEMENTS), &job->offset,
                                error));
        QP_TRY(survey_groups(feed, *job, &centred, error));
        if (!centred.not_finite && centred.far_groups <= group_count / 16 &&
            !dwarfs_a_group(job, &survey) && qp_build_scale_grid(&centred, grid)) {
            job->grid = grid;
            return QP_OK;
        }
        job->offset = 0;
    }
    job->grid = qp_build_scale_grid(&survey, grid) ? grid : NULL;
    return QP_OK;
}

static qp_status fit(qp_feed *feed, qp_quantize_job job, qp_tensor **out, qp_error *error) {
    qp_scale_grid grid;
    QP_SCOPED(qp_storage_drop) qp_storage *steady = NULL;
    /* The weight works by moving the bias. */
    if (!job.type.is_signed && job.groups.size <= QP_SHORT_GROUP)
        QP_TRY(qp_find_steady_columns(feed, job.groups, &steady, error));
    job.steady = steady ? (const qp_steady_column *)steady->bytes : NULL;
    QP_TRY(plan_grid(feed, &job, &grid, error));
    QP_TEMPORARY(tensor);
    QP_TRY(qp_allocate_quantized(feed, &feed->shape, &job, &tensor, error));
    QP_TRY(qp_encode_measuring(feed, job, "fixed_width", tensor, error));
    *out = qp_tensor_take(&tensor);
    return QP_OK;
}

qp_status qp_quantize_to_width(qp_feed *feed, const qp_quantize_options *options, qp_tensor **out,
                               qp_error *error) {
    int axis = options->group_size == QP_GROUP_TENSOR ? 0 : qp_default_group_axis(&feed->shape);
    qp_quantize_job job = {
        .method = QP_BY_FITTING,
        .dtype = feed->dtype,
        .groups = qp_grouping_of(&feed->shape, axis,
                                 options->group_size > 0 ? options->group_size : INT64_MAX),
        .type = {options->bits, options->symmetric}};
    qp_tensor *exact = NULL;
    QP_TRY(qp_quantize_exactly(feed, options->bits, &job.groups, &exact, error));
    if (!exact)
        return fit(feed, job, out, error);
    *out = exact;
    return QP_OK;
}
