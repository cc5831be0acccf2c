#include "cpu/cpu.h"

#define QUOTE(word) #word
#define EXPAND_QUOTE(word) QUOTE(word)

static bool quantize(const qp_quantize_job *job) {
    if (job->method != QP_BY_FITTING)
        return cpu_encode_exactly(job);
    return job->groups.size <= QP_SHORT_GROUP ? cpu_fit_short_groups(job)
                                              : cpu_fit_long_groups(job);
}

const qp_backend ON_TARGET(backend) = {
    .name = EXPAND_QUOTE(QP_TARGET),
    .device = "cpu",
    .slab = 1 << 20,
    .allocate = qp_allocate,
    .release = free,
    .pack = cpu_pack,
    .unpack = cpu_unpack,
    .dequantize = cpu_dequantize,
    .collect_distinct = cpu_collect_distinct,
    .survey = cpu_survey,
    .quantize = quantize,
    .map = cpu_map,
    .copy = cpu_copy,
    .fold = cpu_fold,
    .tally = cpu_tally,
    .gather = cpu_gather,
    .scatter = cpu_scatter,
    .select = cpu_select,
    .sort = cpu_sort,
    .random = cpu_random,
    .matmul = cpu_matmul,
    .measure = cpu_measure,
};
