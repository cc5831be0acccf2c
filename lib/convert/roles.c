#include "convert/roles.h"

#include "core/dtype.h"
#include "core/text.h"

#include <fnmatch.h>

/* Below this, quantizing saves about what its parameters' groups take in the file. */
enum { LEAST_QUANTIZED_ELEMENTS = 4096 };

/* By the last part but one of a name. Most norms and biases are vectors, and need no entry. */
static const char *const modules[][8] = {
    [QP_NOT_A_WEIGHT] = {"*norm", "*norm[0-9_]*", "ln", "ln[0-9_]*", "*_ln", "*bias"},
    [QP_VALUE_PROJECTION] = {"v", "v_proj", "v_lin", "value", "attn_v", "wv", "to_v"},
    [QP_OUTPUT_HEAD] = {"lm_head", "embed_out"},
    [QP_TOKEN_EMBEDDING] = {"wte", "embed_tokens", "embed_in", "tok_embeddings", "token_embd",
                            "shared"},
    [QP_ENCODER_EMBEDDING] = {"word_embeddings"},
};

static bool matches(const char *pattern, const char *text) {
    return fnmatch(pattern, text, FNM_CASEFOLD) == 0;
}

static qp_model_role role_by_name(const char *name) {
    const char *leaf = qp_last_part(name, '.'), *module = leaf > name ? leaf - 1 : leaf;
    while (module > name && module[-1] != '.')
        module--;
    if (matches("*bias", leaf) || matches("*bias_*", leaf))
        return QP_NOT_A_WEIGHT;
    /* GGUF's head. Deeper in a model, that is the name of ordinary layers. */
    if (strcmp(name, "output.weight") == 0)
        return QP_OUTPUT_HEAD;
    char module_name[128] = "";
    memcpy(module_name, module, qp_min((int64_t)strcspn(module, "."), sizeof module_name - 1));
    for (qp_model_role role = 0; role < QP_COUNT(modules); role++)
        for (const char *const *pattern = modules[role]; *pattern; pattern++)
            if (matches(*pattern, module_name))
                return role;
    return QP_ORDINARY_WEIGHT;
}

static int long_axes(const qp_shape *shape) {
    int count = 0;
    for (int axis = 0; axis < shape->ndim; axis++)
        count += shape->dims[axis] > 1;
    return count;
}

qp_model_role qp_model_role_of(const qp_source_tensor *tensor) {
    bool may_gain = qp_dtype_is_wide_float(tensor->dtype) && long_axes(&tensor->shape) >= 2 &&
                    tensor->shape.size >= LEAST_QUANTIZED_ELEMENTS;
    return may_gain ? role_by_name(tensor->name) : QP_NOT_A_WEIGHT;
}
