#include "cuda/launch.h"

/* Most tensors show too many values among their first few. */
enum { FIRST_LOOK = 4096 };

qp_status qp_cuda_collect_distinct(qp_feed *feed, qp_value_set *found, qp_error *error) {
    SCRATCH(table);
    QP_TRY(qp_cuda_zeros(sizeof(distinct_table), &table, error));
    distinct_arguments a = {NULL, (int)qp_dtype_size(feed->dtype), found->limit, table.bytes};
    QP_TRY(feed->read(feed, 0, feed->shape.size, &a.values, error));
    int64_t count = 0;
    for (int64_t end = FIRST_LOOK; end && count <= a.limit;
         end = end < feed->shape.size ? feed->shape.size : 0) {
        QP_TRY(LAUNCH(collect, &a, qp_min(end, feed->shape.size)));
        QP_TRY(qp_cuda_download(&a.table->count, sizeof count, &count, error));
    }
    found->count = (int)qp_min(count, a.limit + 1);
    return count && count <= a.limit ? qp_cuda_download(a.table->patterns, count * sizeof(uint64_t),
                                                        found->patterns, error)
                                     : QP_OK;
}

static qp_status encode(qp_quantize_job job, bool *encoded, qp_error *error) {
    SCRATCH(flag);
    SCRATCH(memory);
    QP_TRY(qp_cuda_zeros(sizeof(uint32_t), &flag, error));
    exact_arguments a = {job, qp_group_start(&job.groups, job.first_group), .failed = flag.bytes};
    int64_t count = qp_group_start(&job.groups, job.first_group + job.group_count) - a.first;
    qp_planes out = qp_planes_from(job.codes, a.first);
    if (job.method == QP_BY_TABLE) {
        indexed_set indexed;
        index_set(&indexed, job.distinct);
        QP_TRY(qp_cuda_scratch_of(&indexed, sizeof indexed, &memory, error));
        a.indexed = memory.bytes;
        QP_TRY(PRODUCE(by_table, &a, out, count));
    } else {
        QP_TRY(qp_cuda_zeros(job.group_count * sizeof *a.magnitudes, &memory, error));
        a.magnitudes = memory.bytes;
        QP_TRY(LAUNCH(find_magnitudes, &a, count));
        QP_TRY(PRODUCE(by_sign, &a, out, count));
        QP_TRY(LAUNCH(store_magnitudes, &a, job.group_count));
    }
    bool failed;
    QP_TRY(qp_cuda_read_flag(a.failed, &failed, error));
    *encoded = !failed;
    return QP_OK;
}

qp_status qp_cuda_encode_exactly(const qp_quantize_job *job, bool *encoded, qp_error *error) {
    qp_quantize_job first = *job;
    first.group_count = 1;
    *encoded = true;
    if (job->method == QP_BY_SIGN)
        QP_TRY(encode(first, encoded, error));
    return *encoded ? encode(*job, encoded, error) : QP_OK;
}
