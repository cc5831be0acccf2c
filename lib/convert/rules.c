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

/* Tensors that only a quantized checkpoint has. */
static const struct {
    const char *leaf, *method;
} markers[] = {
    {"g_idx", "GPTQ"},
    {"qweight", "GPTQ or AWQ"},
    {"qzeros", "GPTQ or AWQ"},
    {"weight_packed", "compressed-tensors"},
    {"bitsandbytes__*", "bitsandbytes"},
    {"SCB", "bitsandbytes"},
    {"W_q", "HQQ"},
    {"q_weight", "EXL2"},
};

/* Codes and their scales sit in one module, or the scales one level below the codes. */
static size_t module_length(const char *name) {
    return qp_last_part(name, '.') - name;
}

static bool may_hold_codes(const qp_source_tensor *tensor) {
    return !qp_dtype_is_wide_float(tensor->dtype) && tensor->dtype != QP_BOOL &&
           qp_dtype_size(tensor->dtype) < sizeof(int64_t) && tensor->shape.ndim >= 2;
}

static bool is_scale_of(const qp_source_tensor *scale, const qp_source_tensor *codes) {
    size_t length = module_length(codes->name);
    if (scale == codes || strncmp(scale->name, codes->name, length) != 0)
        return false;
    /* A layer may have a scale of its own, beside integers that are not its weights. */
    const char *leaf = codes->name + length;
    bool named_as_weights =
        strstr(leaf, "weight") || strstr(leaf, "blocks") || strstr(leaf, "data");
    return strncmp(scale->name, codes->name, strlen(codes->name)) == 0 ||
           (module_length(scale->name) == length &&
            (qp_dtype_is_float(codes->dtype) || named_as_weights));
}

#define ADVICE "; quantize the original weights instead"

static qp_status refuse(const qp_source *source, const qp_source_tensor *tensor, const char *method,
                        const char *scale, qp_error *error) {
    qp_error_set(error, QP_ERROR_FORMAT,
                 "the checkpoint is already quantized (%s%.400s%s%s)" ADVICE, method, scale,
                 *source->quantized ? "; config.json says " : "", source->quantized);
    qp_source_blame(tensor, error);
    return QP_ERROR_FORMAT;
}

static const char *marked_method(const qp_source_tensor *tensor) {
    for (size_t i = 0; i < QP_COUNT(markers); i++)
        if (fnmatch(markers[i].leaf, qp_last_part(tensor->name, '.'), 0) == 0 &&
            (!qp_dtype_is_wide_float(tensor->dtype) || tensor->shape.ndim < 2))
            return markers[i].method;
    return NULL;
}

qp_status qp_refuse_if_quantized(const qp_source *source, qp_error *error) {
    for (size_t i = 0; i < qp_source_count(source); i++) {
        const qp_source_tensor *tensor = qp_source_at(source, i);
        if (marked_method(tensor))
            return refuse(source, tensor, marked_method(tensor), "", error);
    }
    for (size_t i = 0; i < qp_source_count(source); i++) {
        const qp_source_tensor *scale = qp_source_at(source, i);
        if (!strcasestr(qp_last_part(scale->name, '.'), "scale"))
            continue;
        for (size_t other = 0; other < qp_source_count(source); other++) {
            const qp_source_tensor *codes = qp_source_at(source, other);
            if (may_hold_codes(codes) && is_scale_of(scale, codes))
                return refuse(source, codes,
                              qp_dtype_is_float(codes->dtype) ? "FP8 with scales in "
                                                              : "integers with scales in ",
                              scale->name, error);
        }
    }
    if (*source->quantized)
        return QP_FAIL(error, QP_ERROR_FORMAT,
                       QP_PATH ": the checkpoint is already quantized (config.json says %s)" ADVICE,
                       source->path, source->quantized);
    return QP_OK;
}
