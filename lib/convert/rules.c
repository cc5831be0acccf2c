#include "convert/rules.h"

#include "core/dtype.h"
#include "core/text.h"

#include <fnmatch.h>

/* Below this, quantizing saves about what its parameters' groups take in the file. */
enum { LEAST_QUANTIZED_ELEMENTS = 4096, UNDECIDED = -1 };

/* Most norms and biases are vectors. These find the rest, by the last two parts of a name. */
static const char *const kept_modules[] = {"*norm",     "*norm[0-9_]*", "ln",
                                           "ln[0-9_]*", "*_ln",         "*bias"};

static bool is_norm_or_bias(const char *name) {
    const char *leaf = qp_last_part(name, '.'), *module = leaf > name ? leaf - 1 : leaf;
    while (module > name && module[-1] != '.')
        module--;
    if (fnmatch("*bias", leaf, FNM_CASEFOLD) == 0 || fnmatch("*bias_*", leaf, FNM_CASEFOLD) == 0)
        return true;
    char module_name[128] = "";
    memcpy(module_name, module, qp_min((int64_t)strcspn(module, "."), sizeof module_name - 1));
    for (size_t i = 0; i < QP_COUNT(kept_modules); i++)
        if (fnmatch(kept_modules[i], module_name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

static int long_axes(const qp_shape *shape) {
    int count = 0;
    for (int axis = 0; axis < shape->ndim; axis++)
        count += shape->dims[axis] > 1;
    return count;
}

static bool is_weight(const qp_source_tensor *tensor) {
    return qp_dtype_is_wide_float(tensor->dtype) && long_axes(&tensor->shape) >= 2 &&
           tensor->shape.size >= LEAST_QUANTIZED_ELEMENTS && !is_norm_or_bias(tensor->name);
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

/* A rule that matches any name of a tied tensor decides for it. */
static qp_status apply_rule(const qp_source *source, const qp_rule *rule, int *widths,
                            qp_error *error) {
    if (rule->bits < 0 || rule->bits > QP_MAX_QUANTIZE_BITS)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "asks for %d bits; give 1 to %d, or keep",
                       rule->bits, QP_MAX_QUANTIZE_BITS);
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
        int *width = &widths[first_name(source, i)];
        if (*width == UNDECIDED && rule_matches(rule, tensor) &&
            (rule->bits == QP_KEEP || !any_weight || is_weight(tensor)))
            *width = rule->bits;
    }
    return QP_OK;
}

qp_status qp_choose_widths(const qp_source *source, int default_bits, const qp_rule *rules,
                           size_t rule_count, int *widths, qp_error *error) {
    for (size_t i = 0; i < qp_source_count(source); i++)
        widths[i] = UNDECIDED;
    for (size_t i = 0; i < rule_count; i++)
        QP_TRY_IN(apply_rule(source, &rules[i], widths, error), error, "the rule " QP_NAME,
                  rules[i].pattern);
    for (size_t i = 0; i < qp_source_count(source); i++)
        if (widths[i] == UNDECIDED)
            widths[i] = is_weight(qp_source_at(source, i)) ? default_bits : QP_KEEP;
    return QP_OK;
}
