/* The numbers here were chosen by the outputs of real models; see docs/quantizer.md. */
#include "convert/shares.h"

#include "convert/roles.h"

#include <math.h>

enum { WIDEST_FAVOURED = 6, BISECTIONS = 40 };

/* In bits per weight. A bit costs less in a small tensor, whose errors matter no less. */
static const double for_values = 0.75, for_lookups = -0.75, per_halving = 0.25;
static const double least_extra = -0.5, most_extra = 2;

void qp_share_planes(const qp_source *source, int bits, double *widths) {
    for (size_t i = 0; i < qp_source_count(source); i++)
        if (widths[i] == QP_UNDECIDED)
            widths[i] = bits + (bits <= WIDEST_FAVOURED &&
                                qp_model_role_of(qp_source_at(source, i)) == QP_VALUE_PROJECTION);
}

typedef struct {
    double elements, extra;
    qp_model_role role;
} claim;

static bool is_layer(qp_model_role role) {
    return role == QP_ORDINARY_WEIGHT || role == QP_VALUE_PROJECTION;
}

static void weigh_claims(const qp_source *source, const double *widths, claim *claims) {
    bool has_own_head = false, has_tied_head = false;
    double layer_elements = 0, octaves = 0;
    for (size_t i = 0; i < qp_source_count(source); i++) {
        const qp_source_tensor *tensor = qp_source_at(source, i);
        claim *own = &claims[i];
        *own = (claim){widths[i] == QP_UNDECIDED ? (double)tensor->shape.size : 0, 0,
                       qp_model_role_of(tensor)};
        if (own->role == QP_OUTPUT_HEAD)
            *(tensor->tied_to ? &has_tied_head : &has_own_head) = true;
        if (own->elements > 0 && is_layer(own->role)) {
            layer_elements += own->elements;
            octaves += own->elements * log2(own->elements);
        }
    }
    for (claim *own = claims; own < claims + qp_source_count(source); own++)
        if (own->elements > 0 && is_layer(own->role)) {
            double extra = per_halving * (octaves / layer_elements - log2(own->elements)) +
                           (own->role == QP_VALUE_PROJECTION ? for_values : 0);
            own->extra = fmin(fmax(extra, least_extra), most_extra);
        } else if ((own->role == QP_TOKEN_EMBEDDING && has_own_head) ||
                   (own->role == QP_ENCODER_EMBEDDING && !has_tied_head)) {
            own->extra = for_lookups;
        }
}

static double granted(const claim *own, double base) {
    return fmin(fmax(base + own->extra, QP_MIN_BPW), QP_MAX_BPW);
}

qp_status qp_share_size(const qp_source *source, double bpw, double *widths, qp_error *error) {
    size_t count = qp_source_count(source);
    QP_SCOPED(qp_drop_memory) claim *claims = qp_allocate(count * sizeof *claims);
    if (!claims)
        return QP_FAIL_MEMORY(error);
    weigh_claims(source, widths, claims);
    double low = bpw - most_extra, high = bpw - for_lookups;
    for (int step = 0; step < BISECTIONS; step++) {
        double middle = (low + high) / 2, excess = 0;
        for (size_t i = 0; i < count; i++)
            excess += claims[i].elements * (granted(&claims[i], middle) - bpw);
        *(excess > 0 ? &high : &low) = middle;
    }
    /* Rounded, so that a lone tensor gets `bpw` itself. */
    for (size_t i = 0; i < count; i++)
        if (widths[i] == QP_UNDECIDED)
            widths[i] = round(granted(&claims[i], low) * 1e6) / 1e6;
    return QP_OK;
}
