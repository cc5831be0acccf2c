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
    .allocate = qp_allocate,
    .release = free,
    .pack = cpu_pack,
    .unpack = cpu_unpack,
    .copy_bits = cpu_copy_bits,
    .dequantize = cpu_dequantize,
    .collect_distinct = cpu_collect_distinct,
    .survey = cpu_survey,
    .quantize = quantize,
};
