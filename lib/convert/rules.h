/* Which of a model's tensors to quantize. */
#ifndef QP_CONVERT_RULES_H
#define QP_CONVERT_RULES_H

#include "convert/source.h"

/* Gives each tensor its `bits` or `bpw`, as the options have it, or QP_KEEP. */
qp_status qp_choose_widths(const qp_source *source, const qp_quantize_options *options,
                           const qp_rule *rules, size_t rule_count, double *widths,
                           qp_error *error);
qp_status qp_refuse_if_quantized(const qp_source *source, qp_error *error);

#endif
