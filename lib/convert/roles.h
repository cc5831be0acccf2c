/* What a tensor does in its model, as far as its name and shape tell. */
#ifndef QP_CONVERT_ROLES_H
#define QP_CONVERT_ROLES_H

#include "convert/source.h"

typedef enum qp_model_role {
    QP_NOT_A_WEIGHT, /* a norm, a bias, integers, or too small to gain */
    QP_ORDINARY_WEIGHT,
    QP_VALUE_PROJECTION,
    QP_OUTPUT_HEAD,
    QP_TOKEN_EMBEDDING, /* of a decoder: it is the head too, unless the model has another */
    QP_ENCODER_EMBEDDING
} qp_model_role;

qp_model_role qp_model_role_of(const qp_source_tensor *tensor);

#endif
