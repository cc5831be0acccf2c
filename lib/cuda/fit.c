#include "cuda/launch.h"

/* Each takes a histogram's memory. */
enum { LONG_GROUPS_AT_ONCE = 1 << 15 };

qp_status qp_cuda_weigh_columns(const qp_column_job *job, bool *any, qp_error *error) {
    SCRATCH(flag);
    QP_TRY(qp_cuda_zeros(sizeof(uint32_t), &flag, error));
    column_arguments a = {*job, flag.bytes};
    QP_TRY(LAUNCH(weigh_columns, &a, job->groups.shape[1]));
    return qp_cuda_read_flag(a.any, any, error);
}

qp_status qp_cuda_survey(const qp_quantize_job *job, qp_survey *survey, qp_error *error) {
    SCRATCH(memory);
    QP_TRY(qp_cuda_zeros(SURVEY_COPIES * sizeof *survey, &memory, error));
    fit_arguments a = {*job, .surveys = memory.bytes};
    QP_TRY(qp_transfer(qp_cpu_backend(), survey, sizeof *survey, &qp_cuda_table, a.surveys, error));
    QP_TRY(LAUNCH(survey, &a, job->group_count));
    QP_TRY(LAUNCH(merge_surveys, &a, SURVEY_COUNTS));
    return qp_cuda_download(a.surveys, sizeof *survey, survey, error);
}

static qp_status pack_parameter(const fit_arguments *a, const uint8_t *codes, qp_planes planes,
                                qp_error *error) {
    return planes.base ? qp_cuda_pack(codes, QP_UINT8, a->job.group_count,
                                      qp_planes_from(planes, a->job.first_group), NULL, error)
                       : QP_OK;
}

static qp_status fit_short_groups(fit_arguments a, qp_error *error) {
    int64_t count = a.job.group_count, room = qp_round_up(count, BLOCK_ALIGNMENT);
    SCRATCH(grid);
    SCRATCH(codes);
    if (a.job.grid) {
        QP_TRY(qp_cuda_scratch_of(a.job.grid, sizeof *a.job.grid, &grid, error));
        QP_TRY(qp_cuda_allocate(2 * room, &codes, error));
        a.job.grid = grid.bytes;
        a.scale_codes = codes.bytes;
        a.bias_codes = a.scale_codes + room;
    }
    QP_TRY(a.job.groups.size <= SMALL_GROUP ? LAUNCH(fit_small, &a, count)
                                            : LAUNCH(fit_short, &a, count));
    QP_TRY(pack_parameter(&a, a.scale_codes, a.job.scale_codes, error));
    return pack_parameter(&a, a.bias_codes, a.job.bias_codes, error);
}

static qp_status fit_long_groups(fit_arguments a, qp_error *error) {
    int64_t end = a.job.first_group + a.job.group_count;
    SCRATCH(memory);
    QP_TRY(qp_cuda_allocate(qp_min(a.job.group_count, LONG_GROUPS_AT_ONCE) * sizeof *a.groups,
                            &memory, error));
    a.groups = memory.bytes;
    a.tiles = qp_divide_up(a.job.groups.size, LONG_TILE);
    for (a.first_long = a.job.first_group; a.first_long < end;
         a.first_long += LONG_GROUPS_AT_ONCE) {
        int64_t groups = qp_min(end - a.first_long, LONG_GROUPS_AT_ONCE), tiles = groups * a.tiles;
        QP_TRY(LAUNCH(start_long, &a, groups));
        QP_TRY(LAUNCH(long_exponent, &a, a.job.dtype == QP_FLOAT64 ? tiles : 0));
        QP_TRY(LAUNCH(long_range, &a, tiles));
        QP_TRY(LAUNCH(long_factor, &a, groups));
        QP_TRY(LAUNCH(long_bins, &a, searches_bins(&a.job) ? tiles : 0));
        QP_TRY(LAUNCH(fit_long, &a, groups));
        QP_TRY(LAUNCH(encode_long, &a, tiles));
        QP_TRY(LAUNCH(record_long, &a, groups));
    }
    return QP_OK;
}

qp_status qp_cuda_quantize(const qp_quantize_job *job, bool *encoded, qp_error *error) {
    if (job->method != QP_BY_FITTING)
        return qp_cuda_encode_exactly(job, encoded, error);
    SCRATCH(result);
    SCRATCH(rows);
    QP_TRY(qp_cuda_zeros(sizeof(fit_outcome), &result, error));
    QP_TRY(qp_cuda_allocate(rows_in_run(job) * sizeof(qp_square_sums), &rows, error));
    fit_arguments a = {*job, .rows = rows.bytes, .before = *job->tally, .outcome = result.bytes};
    QP_TRY((job->groups.size <= QP_SHORT_GROUP ? fit_short_groups : fit_long_groups)(a, error));
    QP_TRY(LAUNCH(sum_rows, &a, rows_in_run(job)));
    QP_TRY(LAUNCH(tally_rows, &a, 1));
    fit_outcome outcome;
    QP_TRY(qp_cuda_download(a.outcome, sizeof outcome, &outcome, error));
    *encoded = !outcome.failed;
    *job->tally = outcome.tally;
    return QP_OK;
}
