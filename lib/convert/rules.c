#include "convert/rules.h"

#include "convert/roles.h"
#include "convert/shares.h"
#include "core/dtype.h"

#include <fnmatch.h>

static bool is_weight(const qp_source_tensor *tensor) {
    return qp_model_role_of(tensor) != QP_NOT_A_WEIGHT;
}

static bool rule_matches(const qp_rule *rule, const qp_source_tensor *tensor) {
    return (rule->bits == QP_KEEP || qp_dtype_is_wide_float(tensor->dtype)) &&
           (strcmp(rule->pattern, tensor->name) == 0 ||
            fnmatch(rule->pattern, tensor->name, 0) == 0);
}

static size_t first_name(const qp_source *source, size_t position) {
    size_t tied_to = qp_source_at(source, position)->tied_to;
    return tied_to ? tied_to - 1 : position;
}

static qp_status check_rule(const qp_rule *rule, bool by_size, qp_error *error) {
    int least = by_size ? QP_MIN_BPW : 1, most = by_size ? QP_MAX_BPW : QP_MAX_QUANTIZE_BITS;
    if (rule->bits == QP_KEEP ||
        (rule->bits >= least && rule->bits <= most && (by_size || rule->bits == (int)rule->bits)))
        return QP_OK;
    return QP_FAIL(error, QP_ERROR_ARGUMENT, "asks for %g bits; give %s%d to %d, or keep",
                   rule->bits, by_size ? "" : "a whole number from ", least, most);
}

/* A rule that matches any name of a tied tensor decides for it. */
static qp_status apply_rule(const qp_source *source, const qp_rule *rule, bool by_size,
                            double *widths, qp_error *error) {
    QP_TRY(check_rule(rule, by_size, error));
    bool any = false, any_weight = false;
    for (size_t i = 0; i < qp_source_count(source); i++)
        if (rule_matches(rule, qp_source_at(source, i))) {
            any = true;
            any_weight |= is_weight(qp_source_at(source, i));
        }
    if (!any)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "matches no %stensor",
                       rule->bits == QP_KEEP ? "" : "float ");
    for (size_t i = 0; i < qp_source_count(source); i++) {
        const qp_source_tensor *tensor = qp_source_at(source, i);
        double *width = &widths[first_name(source, i)];
        if (*width == QP_UNDECIDED && rule_matches(rule, tensor) &&
            (rule->bits == QP_KEEP || !any_weight || is_weight(tensor)))
            *width = rule->bits;
    }
    return QP_OK;
}

qp_status qp_choose_widths(const qp_source *source, const qp_quantize_options *options,
                           const qp_rule *rules, size_t rule_count, double *widths,
                           qp_error *error) {
    for (size_t i = 0; i < qp_source_count(source); i++)
        widths[i] = QP_UNDECIDED;
    for (size_t i = 0; i < rule_count; i++)
        QP_TRY_IN(apply_rule(source, &rules[i], options->bpw != 0, widths, error), error,
                  "the rule " QP_NAME, rules[i].pattern);
    for (size_t i = 0; i < qp_source_count(source); i++)
        if (qp_source_at(source, i)->tied_to ||
            (widths[i] == QP_UNDECIDED && !is_weight(qp_source_at(source, i))))
            widths[i] = QP_KEEP;
    if (options->bpw != 0)
        return qp_share_size(source, options->bpw, widths, error);
    qp_share_planes(source, options->bits, widths);
    return QP_OK;
}
