#include "store/extensions.h"

#include "store/attributes.h"

static herr_t copy_attribute(hid_t from, const char *name, const H5A_info_t *about, void *to) {
    (void)about;
    if (!qp_is_extension(name))
        return 0;
    QP_HANDLE old = H5Aopen(from, name, H5P_DEFAULT), stored_type = H5Aget_type(old),
              space = H5Aget_space(old);
    QP_HANDLE type = H5Tcopy(stored_type),
              copy = H5Acreate2(*(hid_t *)to, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
    QP_SCOPED(qp_drop_memory)
    void *value = calloc(H5Sget_simple_extent_npoints(space) + 1, H5Tget_size(type));
    if (copy < 0 || !value || H5Aread(old, type, value) < 0)
        return -1;
    herr_t written = H5Awrite(copy, type, value);
    H5Dvlen_reclaim(type, space, H5P_DEFAULT, value);
    return written;
}

/* Only a hard link is followed. */
static herr_t copy_member(hid_t from, const char *name, const H5L_info_t *link, void *to) {
    if (!qp_is_extension(name))
        return 0;
    return link->type == H5L_TYPE_HARD
               ? H5Ocopy(from, name, *(hid_t *)to, name, H5P_DEFAULT, H5P_DEFAULT)
               : H5Lcopy(from, name, *(hid_t *)to, name, H5P_DEFAULT, H5P_DEFAULT);
}

qp_status qp_copy_extensions(hid_t from, hid_t to, qp_error *error) {
    if (H5Aiterate2(from, H5_INDEX_NAME, H5_ITER_INC, NULL, copy_attribute, &to) < 0 ||
        H5Literate(from, H5_INDEX_NAME, H5_ITER_INC, NULL, copy_member, &to) < 0)
        return QP_FAIL_HDF5(error, QP_ERROR_SYSTEM, "cannot copy its x_ attributes and members");
    return QP_OK;
}
