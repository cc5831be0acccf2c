/* Recognises a checkpoint whose weights are codes, which must not be quantized again. */
#include "convert/rules.h"

#include "core/dtype.h"
#include "core/text.h"

#include <fnmatch.h>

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
    if (scale == codes)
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

static int compare_names(const void *left, const void *right) {
    return strcmp((*(const qp_source_tensor *const *)left)->name,
                  (*(const qp_source_tensor *const *)right)->name);
}

/* The first of the sorted tensors whose name could begin with the codes' module. */
static size_t first_in_module(const qp_source_tensor *const *sorted, size_t count,
                              const char *name) {
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strncmp(sorted[middle]->name, name, module_length(name)) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static qp_status refuse_scaled_codes(const qp_source *source, qp_error *error) {
    QP_SCOPED(qp_drop_memory)
    const qp_source_tensor **scales =
        (const qp_source_tensor **)qp_allocate(qp_source_count(source) * sizeof(void *));
    if (!scales)
        return QP_FAIL_MEMORY(error);
    size_t count = 0;
    for (size_t i = 0; i < qp_source_count(source); i++)
        if (strcasestr(qp_last_part(qp_source_at(source, i)->name, '.'), "scale"))
            scales[count++] = qp_source_at(source, i);
    qsort((void *)scales, count, sizeof(void *), compare_names);
    for (size_t i = 0; i < qp_source_count(source); i++) {
        const qp_source_tensor *codes = qp_source_at(source, i);
        for (size_t at = may_hold_codes(codes) ? first_in_module(scales, count, codes->name)
                                               : count;
             at < count && strncmp(scales[at]->name, codes->name, module_length(codes->name)) == 0;
             at++)
            if (is_scale_of(scales[at], codes))
                return refuse(source, codes,
                              qp_dtype_is_float(codes->dtype) ? "FP8 with scales in "
                                                              : "integers with scales in ",
                              scales[at]->name, error);
    }
    return QP_OK;
}

qp_status qp_refuse_if_quantized(const qp_source *source, qp_error *error) {
    for (size_t i = 0; i < qp_source_count(source); i++) {
        const qp_source_tensor *tensor = qp_source_at(source, i);
        if (tensor->blocks)
            return refuse(source, tensor, tensor->blocks->name, ", which `qplanes import` keeps",
                          error);
        if (marked_method(tensor))
            return refuse(source, tensor, marked_method(tensor), "", error);
    }
    QP_TRY(refuse_scaled_codes(source, error));
    if (*source->quantized)
        return QP_FAIL(error, QP_ERROR_FORMAT,
                       QP_PATH ": the checkpoint is already quantized (config.json says %s)" ADVICE,
                       source->path, source->quantized);
    return QP_OK;
}
