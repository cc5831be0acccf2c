/* The attributes of the root and of a tensor's group. */
#ifndef QP_STORE_ATTRIBUTES_H
#define QP_STORE_ATTRIBUTES_H

#include "core/memory.h"
#include "core/shape.h"
#include "store/hdf5_access.h"

/* A tensor's come first, in the order in which its digest takes them. */
typedef enum qp_attribute {
    QP_ATTRIBUTE_SHAPE,
    QP_ATTRIBUTE_SOURCE_DTYPE,
    QP_ATTRIBUTE_BITS,
    QP_ATTRIBUTE_PRECISION,
    QP_ATTRIBUTE_SIGNED,
    QP_ATTRIBUTE_SCALE, /* these three are in the order of qp_role */
    QP_ATTRIBUTE_BIAS,
    QP_ATTRIBUTE_OFFSET,
    QP_ATTRIBUTE_GROUP_AXIS,
    QP_ATTRIBUTE_GROUP_SIZE,
    QP_ATTRIBUTE_DROPPED,
    QP_ATTRIBUTE_FOLDED,
    QP_ATTRIBUTE_METHOD,
    QP_ATTRIBUTE_ERROR,
    QP_ATTRIBUTE_WORST_ROW_ERROR,
    QP_ATTRIBUTE_BLOCK_SIZE,
    QP_ATTRIBUTE_FORMAT,
    QP_ATTRIBUTE_VERSION,
    QP_ATTRIBUTE_INDEX_DIGEST,
    QP_ATTRIBUTE_END,
    QP_FIRST_ROOT_ATTRIBUTE = QP_ATTRIBUTE_FORMAT
} qp_attribute;

typedef union qp_attribute_value {
    char text[32];
    int64_t integer;
    double real;
} qp_attribute_value;

typedef struct qp_attributes {
    bool present[QP_ATTRIBUTE_END];
    qp_attribute_value values[QP_ATTRIBUTE_END];
    qp_shape shape;
    bool has_extensions;
} qp_attributes;

const char *qp_attribute_name(qp_attribute attribute);
/* Marks an attribute as present, and returns its value to be set. */
qp_attribute_value *qp_attribute_add(qp_attributes *attributes, qp_attribute attribute);
void qp_attribute_add_text(qp_attributes *attributes, qp_attribute attribute, const char *text);

/* Names that other programs may add. */
bool qp_is_extension(const char *name);
qp_status qp_refuse_unknown(const char *kind, const char *name, qp_error *error);

/* These three are called inside QP_ENTER_HDF5. */
qp_status qp_attributes_write(hid_t object, const qp_attributes *attributes, qp_error *error);
/* Reads a tensor's attributes, and refuses any that it does not know. */
qp_status qp_attributes_read(hid_t group, qp_attributes *attributes, qp_error *error);
/* Reads one attribute, if it is there. */
qp_status qp_attribute_read(hid_t object, qp_attribute attribute, qp_attributes *attributes,
                            qp_error *error);

/* Appends the bytes that a digest covers. */
void qp_attributes_describe(const qp_attributes *attributes, qp_buffer *description);

#endif
