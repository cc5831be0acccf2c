#include "store/attributes.h"

#include <stdio.h>

typedef enum { TEXT, INTEGER, REAL, SHAPE } value_form;

static const struct {
    const char *name;
    value_form form;
} schema[QP_ATTRIBUTE_END] = {
    [QP_ATTRIBUTE_SHAPE] = {"shape", SHAPE},
    [QP_ATTRIBUTE_SOURCE_DTYPE] = {"source_dtype", TEXT},
    [QP_ATTRIBUTE_BITS] = {"bits", INTEGER},
    [QP_ATTRIBUTE_PRECISION] = {"precision", INTEGER},
    [QP_ATTRIBUTE_SIGNED] = {"signed", INTEGER},
    [QP_ATTRIBUTE_SCALE] = {"scale", REAL},
    [QP_ATTRIBUTE_BIAS] = {"bias", REAL},
    [QP_ATTRIBUTE_OFFSET] = {"offset", REAL},
    [QP_ATTRIBUTE_GROUP_AXIS] = {"group_axis", INTEGER},
    [QP_ATTRIBUTE_GROUP_SIZE] = {"group_size", INTEGER},
    [QP_ATTRIBUTE_DROPPED] = {"dropped", INTEGER},
    [QP_ATTRIBUTE_FOLDED] = {"folded", INTEGER},
    [QP_ATTRIBUTE_METHOD] = {"method", TEXT},
    [QP_ATTRIBUTE_ERROR] = {"error", REAL},
    [QP_ATTRIBUTE_WORST_ROW_ERROR] = {"worst_row_error", REAL},
    [QP_ATTRIBUTE_BLOCK_SIZE] = {"block_size", INTEGER},
    [QP_ATTRIBUTE_FORMAT] = {"format", TEXT},
    [QP_ATTRIBUTE_VERSION] = {"version", INTEGER},
    [QP_ATTRIBUTE_INDEX_DIGEST] = {"index_digest", TEXT},
};

const char *qp_attribute_name(qp_attribute attribute) {
    return schema[attribute].name;
}

qp_attribute_value *qp_attribute_add(qp_attributes *attributes, qp_attribute attribute) {
    attributes->present[attribute] = true;
    return &attributes->values[attribute];
}

void qp_attribute_add_text(qp_attributes *attributes, qp_attribute attribute, const char *text) {
    qp_attribute_value *value = qp_attribute_add(attributes, attribute);
    snprintf(value->text, sizeof value->text, "%s", text);
}

bool qp_is_extension(const char *name) {
    return strncmp(name, "x_", 2) == 0;
}

qp_status qp_refuse_unknown(const char *kind, const char *name, qp_error *error) {
    return QP_FAIL(error, QP_ERROR_FORMAT,
                   "has the %s " QP_NAME ", which this version of qplanes does not know", kind,
                   name);
}

static hid_t number_type(value_form form) {
    return qp_hdf5_type(form == REAL ? QP_FLOAT64 : QP_INT64);
}

qp_status qp_attributes_write(hid_t object, const qp_attributes *attributes, qp_error *error) {
    for (qp_attribute id = 0; id < QP_ATTRIBUTE_END; id++) {
        if (!attributes->present[id])
            continue;
        value_form form = schema[id].form;
        const qp_attribute_value *value = &attributes->values[id];
        hsize_t rank = attributes->shape.ndim;
        QP_HANDLE text = form == TEXT ? qp_hdf5_text_type(strlen(value->text)) : 0;
        hid_t type = text ? text : number_type(form);
        QP_HANDLE space = H5Screate_simple(form == SHAPE, &rank, NULL);
        QP_HANDLE handle =
            H5Acreate2(object, schema[id].name, type, space, H5P_DEFAULT, H5P_DEFAULT);
        if (handle < 0 ||
            H5Awrite(handle, type, form == SHAPE ? (const void *)attributes->shape.dims : value) <
                0)
            return QP_FAIL_WRITING(error);
    }
    return QP_OK;
}

static qp_status read_value(hid_t object, qp_attribute id, qp_attributes *attributes,
                            qp_error *error) {
    value_form form = schema[id].form;
    QP_HANDLE handle = H5Aopen(object, schema[id].name, H5P_DEFAULT);
    if (handle < 0)
        return QP_FAIL_READING(error);
    QP_HANDLE type = H5Aget_type(handle);
    size_t size = H5Aget_storage_size(handle), count = size / sizeof(int64_t);
    qp_attribute_value *value = qp_attribute_add(attributes, id);
    *value = (qp_attribute_value){{0}};
    bool valid = form == TEXT ? size < sizeof value->text && H5Tget_class(type) == H5T_STRING &&
                                    H5Tis_variable_str(type) == 0
                              : H5Tequal(type, number_type(form)) > 0 &&
                                    (form == SHAPE ? count <= QP_MAX_RANK : count == 1);
    if (!valid)
        return QP_FAIL_DAMAGED(error, "the attribute '%s' has the wrong type", schema[id].name);
    int64_t dims[QP_MAX_RANK];
    if (H5Aread(handle, type, form == SHAPE ? (void *)dims : value) < 0)
        return QP_FAIL_READING(error);
    if (form == SHAPE && qp_shape_init(&attributes->shape, (int)count, dims, NULL) != QP_OK)
        return QP_FAIL_DAMAGED(error, "the shape is not valid");
    return QP_OK;
}

qp_status qp_attribute_read(hid_t object, qp_attribute id, qp_attributes *attributes,
                            qp_error *error) {
    htri_t exists = H5Aexists(object, schema[id].name);
    if (exists < 0)
        return QP_FAIL_READING(error);
    return exists ? read_value(object, id, attributes, error) : QP_OK;
}

typedef struct {
    qp_attributes *attributes;
    qp_error *error;
} listing;

static herr_t note_attribute(hid_t group, const char *name, const H5A_info_t *about,
                             void *context) {
    (void)group, (void)about;
    const listing *found = context;
    for (qp_attribute id = 0; id < QP_FIRST_ROOT_ATTRIBUTE; id++)
        if (strcmp(name, schema[id].name) == 0) {
            found->attributes->present[id] = true;
            return 0;
        }
    found->attributes->has_extensions |= qp_is_extension(name);
    return !qp_is_extension(name) && qp_refuse_unknown("attribute", name, found->error);
}

qp_status qp_attributes_read(hid_t group, qp_attributes *attributes, qp_error *error) {
    listing found = {attributes, error};
    herr_t stopped =
        H5Aiterate2(group, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, note_attribute, &found);
    if (stopped)
        return stopped < 0 ? QP_FAIL_READING(error) : QP_ERROR_FORMAT;
    for (qp_attribute id = 0; id < QP_FIRST_ROOT_ATTRIBUTE; id++)
        if (attributes->present[id])
            QP_TRY(read_value(group, id, attributes, error));
    return QP_OK;
}

void qp_attributes_describe(const qp_attributes *attributes, qp_buffer *description) {
    for (qp_attribute id = 0; id < QP_FIRST_ROOT_ATTRIBUTE; id++) {
        if (!attributes->present[id])
            continue;
        const qp_attribute_value *value = &attributes->values[id];
        qp_buffer_append(description, schema[id].name, strlen(schema[id].name) + 1);
        if (schema[id].form == SHAPE) {
            int64_t rank = attributes->shape.ndim;
            qp_buffer_append(description, &rank, sizeof rank);
            qp_buffer_append(description, attributes->shape.dims, rank * sizeof rank);
        } else {
            qp_buffer_append(description, value,
                             schema[id].form == TEXT ? strlen(value->text) + 1
                                                     : sizeof value->integer);
        }
    }
}
