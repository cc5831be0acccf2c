/* Checks a dataset's storage, type and size before anything is read. */
#include "core/dtype.h"
#include "store/dataset.h"

#include <inttypes.h>

static qp_status refuse(const char *feature, qp_error *error) {
    return QP_FAIL(error, QP_ERROR_FORMAT, "uses %s, which qplanes does not read", feature);
}

/* This comes first: asking a virtual dataset for its shape already opens other files. */
static qp_status check_storage(qp_dataset *dataset, hid_t creation, qp_error *error) {
    dataset->layout = H5Pget_layout(creation);
    int filters = H5Pget_nfilters(creation);
    if (dataset->layout == H5D_LAYOUT_ERROR || filters < 0)
        return QP_FAIL_READING(error);
    if (dataset->layout == H5D_VIRTUAL || H5Pget_external_count(creation) != 0)
        return refuse("data in other files", error);
    for (int i = 0; i < filters; i++) {
        H5Z_filter_t id = H5Pget_filter2(creation, i, NULL, NULL, NULL, 0, NULL, NULL);
        if (i > 0 || !(dataset->filter = qp_filter_with_id(id)))
            return QP_FAIL(
                error, QP_ERROR_FORMAT,
                "uses HDF5 filter %d, and qplanes reads only one of LZ4 (%d) and zstd (%d)", id,
                qp_lz4_filter.id, qp_zstd_filter.id);
    }
    return QP_OK;
}

static bool has_type(hid_t type, const qp_dataset_spec *spec) {
    QP_HANDLE text = spec->is_text ? qp_hdf5_text_type(spec->shape.size) : 0;
    return H5Tequal(type, text ? text : qp_hdf5_type(spec->dtype)) > 0;
}

static qp_status check_type(qp_dataset *dataset, qp_error *error) {
    qp_dataset_spec *spec = &dataset->spec;
    QP_HANDLE type = H5Dget_type(dataset->handle);
    if (spec->is_text && spec->shape.size < 0)
        spec->shape = qp_shape_of_vector((int64_t)H5Tget_size(type));
    if (spec->dtype)
        return has_type(type, spec) ? QP_OK : QP_FAIL_DAMAGED(error, "it has the wrong type");
    for (spec->dtype = QP_BOOL; spec->dtype < QP_DTYPE_END; spec->dtype++)
        if (qp_dtype_is_wide_float(spec->dtype) && has_type(type, spec))
            return QP_OK;
    return QP_FAIL_DAMAGED(error, "it does not hold floats");
}

static qp_status check_shape(const qp_dataset *dataset, qp_error *error) {
    const qp_shape *shape = &dataset->spec.shape;
    int ndim = dataset->spec.is_text ? 0 : shape->ndim;
    QP_HANDLE space = H5Dget_space(dataset->handle);
    hsize_t dims[QP_MAX_RANK];
    if (H5Sget_simple_extent_type(space) == H5S_NULL || H5Sget_simple_extent_ndims(space) != ndim ||
        H5Sget_simple_extent_dims(space, dims, NULL) < 0 ||
        memcmp(dims, shape->dims, ndim * sizeof dims[0]) != 0)
        return QP_FAIL_DAMAGED(error, "it lacks the shape %s", qp_shape_format(shape).text);
    return QP_OK;
}

static qp_status check_chunks(qp_dataset *dataset, hid_t creation, qp_error *error) {
    const qp_dataset_spec *spec = &dataset->spec;
    hsize_t chunk[QP_MAX_RANK];
    int ndim = H5Pget_chunk(creation, QP_MAX_RANK, chunk), axis = ndim - 1;
    if (ndim < 1 || ndim != spec->shape.ndim)
        return QP_FAIL_READING(error);
    while (axis > spec->is_planes && chunk[axis] == (hsize_t)spec->shape.dims[axis])
        axis--;
    bool is_run = chunk[axis] >= 1 && chunk[axis] <= (hsize_t)spec->shape.dims[axis];
    for (int outer = 0; outer < axis; outer++)
        is_run &= chunk[outer] == 1;
    if (!is_run)
        return refuse("chunks that are not runs of one plane or array", error);
    dataset->chunking = qp_chunking_of(spec, axis, (int64_t)chunk[axis]);
    return QP_OK;
}

static qp_status check_size(qp_dataset *dataset, int64_t nbytes, qp_error *error) {
    int64_t stored = dataset->stored_bytes = (int64_t)H5Dget_storage_size(dataset->handle);
    bool backed = dataset->layout != H5D_CHUNKED ? stored == nbytes
                  : dataset->filter              ? stored >= nbytes / dataset->filter->most_ratio
                                                 : stored >= nbytes;
    if (!backed || stored > dataset->container->size - dataset->address)
        return QP_FAIL_DAMAGED(error, "the file does not hold its %" PRId64 " bytes", nbytes);
    return QP_OK;
}

qp_status qp_dataset_adopt(qp_dataset *dataset, const qp_container *container, hid_t handle,
                           const qp_dataset_spec *spec, qp_error *error) {
    QP_ENTER_HDF5();
    *dataset = (qp_dataset){.container = container, .handle = handle, .spec = *spec};
    /* Only plain data in this file has an address, which spares the slow copy of its properties. */
    dataset->address = qp_max((int64_t)H5Dget_offset(handle), 0);
    dataset->layout = H5D_CONTIGUOUS;
    QP_HANDLE creation = dataset->address ? 0 : H5Dget_create_plist(handle);
    if (!dataset->address)
        QP_TRY(check_storage(dataset, creation, error));
    QP_TRY(check_type(dataset, error));
    QP_TRY(check_shape(dataset, error));
    int64_t nbytes = qp_line_count(&dataset->spec) * qp_line_bytes(&dataset->spec);
    if (nbytes && dataset->layout == H5D_CHUNKED)
        QP_TRY(check_chunks(dataset, creation, error));
    return nbytes ? check_size(dataset, nbytes, error) : QP_OK;
}

qp_status qp_dataset_open(qp_dataset *dataset, const qp_container *container, hid_t group,
                          const char *name, const qp_dataset_spec *spec, qp_error *error) {
    QP_ENTER_HDF5();
    QP_TRY(qp_hdf5_open(group, name, H5I_DATASET, &dataset->handle, error));
    QP_TRY_IN(qp_dataset_adopt(dataset, container, dataset->handle, spec, error), error, "%.400s",
              name);
    return QP_OK;
}

void qp_dataset_close(qp_dataset *dataset) {
    qp_hdf5_close(&dataset->handle);
}
