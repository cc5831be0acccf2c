#include "store/hdf5_access.h"

#include "core/io.h"
#include "store/filter.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int depth;

static void take_lock(void) {
    if (depth++ == 0)
        pthread_mutex_lock(&lock);
}

static void release_lock(void) {
    if (--depth == 0)
        pthread_mutex_unlock(&lock);
}

static void start(void) {
    /* HDF5's exit handler crashes on a file that failed to close, and a forked child's would
     * write into its parent's files. */
    H5dont_atexit();
    qp_register_filters();
    pthread_atfork(take_lock, release_lock, release_lock);
}

qp_hdf5_visit qp_hdf5_enter(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    take_lock();
    qp_hdf5_visit visit = {0};
    if (depth == 1) {
        H5Eget_auto2(H5E_DEFAULT, &visit.printer, &visit.printer_context);
        H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    }
    return visit;
}

void qp_hdf5_leave(const qp_hdf5_visit *visit) {
    if (depth == 1)
        H5Eset_auto2(H5E_DEFAULT, visit->printer, visit->printer_context);
    release_lock();
}

bool qp_hdf5_is_entered(void) {
    return depth;
}

void qp_hdf5_close(hid_t *handle) {
    if (*handle > 0) {
        QP_ENTER_HDF5();
        H5Idec_ref(*handle);
    }
    *handle = 0;
}

typedef struct {
    char text[300];
} cause;

static herr_t keep_innermost(unsigned position, const H5E_error2_t *entry, void *context) {
    cause *innermost = context;
    if (position == 0 && entry->desc)
        snprintf(innermost->text, sizeof innermost->text, "%s", entry->desc);
    return 0;
}

void qp_hdf5_explain(qp_error *error, qp_status status, const char *doing) {
    int number = errno;
    cause innermost = {"unexpected structure"};
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, &innermost);
    if (status == QP_ERROR_SYSTEM && (number == ENOSPC || number == EFBIG || number == EDQUOT))
        qp_error_set_system(error, number, "%s", doing);
    else
        qp_error_set(error, status, "%s: HDF5 reports: %s", doing, innermost.text);
}

/* A finished file never changes, so it needs no lock, and some mounts have none to give. */
static hid_t access_properties(void) {
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_fapl_sec2(access);
    H5Pset_file_locking(access, false, true);
    /* Each object is visited once, so a growing cache gains nothing. It would take twenty times
     * its nominal size. */
    H5AC_cache_config_t cache = {.version = H5AC__CURR_CACHE_CONFIG_VERSION};
    H5Pget_mdc_config(access, &cache);
    cache.set_initial_size = true;
    cache.initial_size = cache.min_size = cache.max_size = 64 << 10;
    H5Pset_mdc_config(access, &cache);
    return access;
}

static bool adopt(qp_container *container, hid_t file) {
    int *descriptor;
    container->file = file;
    if (file < 0 || H5Fget_vfd_handle(file, H5P_DEFAULT, (void **)&descriptor) < 0)
        return false;
    container->descriptor = *descriptor;
    fcntl(*descriptor, F_SETFD, FD_CLOEXEC);
    return true;
}

/* No times, so that runs give the same bytes, and every attribute in the object's own header. */
static hid_t object_properties(hid_t kind) {
    hid_t properties = H5Pcreate(kind);
    H5Pset_obj_track_times(properties, false);
    H5Pset_attr_phase_change(properties, 32, 24);
    return properties;
}

qp_status qp_container_create(qp_container *container, const char *path, qp_error *error) {
    QP_ENTER_HDF5();
    QP_HANDLE creation = object_properties(H5P_FILE_CREATE), access = access_properties();
    /* This version checksums HDF5's own structures. */
    H5Pset_libver_bounds(access, H5F_LIBVER_V110, H5F_LIBVER_V110);
    H5Pset_alignment(access, 1 << 16, 64);
    errno = 0;
    if (!adopt(container, H5Fcreate(path, H5F_ACC_TRUNC, creation, access)))
        return QP_FAIL_WRITING(error);
    return QP_OK;
}

qp_status qp_container_open(qp_container *container, const char *path, qp_error *error) {
    static const char signature[] = "\211HDF\r\n\032\n";
    char start[sizeof signature] = "";
    QP_SCOPED(qp_close_descriptor) int descriptor = -1;
    int64_t size;
    QP_TRY(qp_open_input(path, &descriptor, &size, error));
    QP_TRY(qp_read_at(descriptor, 0, start, qp_min(size, sizeof start - 1), error));
    if (strcmp(start, signature) != 0)
        return QP_FAIL(error, QP_ERROR_FORMAT, "not a qplanes file: it %s",
                       size ? "does not begin as HDF5 does" : "is empty");
    QP_ENTER_HDF5();
    QP_HANDLE access = access_properties();
    if (!adopt(container, H5Fopen(path, H5F_ACC_RDONLY, access)))
        return QP_FAIL_READING(error);
    /* Another process may have replaced the path since the first look. */
    container->size = lseek(container->descriptor, 0, SEEK_END);
    return QP_OK;
}

qp_status qp_container_finish(qp_container *container, qp_error *error) {
    QP_ENTER_HDF5();
    /* A failed flush can be abandoned cleanly, and a failed close cannot. */
    if (H5Fflush(container->file, H5F_SCOPE_LOCAL) < 0)
        return QP_FAIL_WRITING(error);
    herr_t closed = H5Fclose(container->file);
    container->file = 0;
    return closed < 0 ? QP_FAIL_WRITING(error) : QP_OK;
}

void qp_container_abandon(qp_container *container) {
    if (container->file <= 0)
        return;
    /* HDF5 writes as it closes, so give it somewhere with room. */
    QP_SCOPED(qp_close_descriptor) int memory = memfd_create("qplanes", MFD_CLOEXEC);
    if (memory >= 0)
        dup3(memory, container->descriptor, O_CLOEXEC);
    qp_hdf5_close(&container->file);
}

static hid_t half_float_type(size_t mantissa_bits) {
    size_t exponent_bits = 15 - mantissa_bits;
    hid_t type = H5Tcopy(H5T_IEEE_F32LE);
    H5Tset_fields(type, 15, mantissa_bits, exponent_bits, 0, mantissa_bits);
    H5Tset_size(type, 2);
    H5Tset_ebias(type, (1 << (exponent_bits - 1)) - 1);
    return type;
}

/* As h5py writes it. */
static hid_t bool_type(void) {
    hid_t type = H5Tenum_create(H5T_STD_I8LE);
    H5Tenum_insert(type, "FALSE", &(int8_t){0});
    H5Tenum_insert(type, "TRUE", &(int8_t){1});
    return type;
}

static hid_t new_type(qp_dtype dtype) {
    if (dtype == QP_BOOL)
        return bool_type();
    if (dtype == QP_FLOAT16 || dtype == QP_BFLOAT16)
        return half_float_type(dtype == QP_FLOAT16 ? 10 : 7);
    const hid_t standard[QP_DTYPE_END] = {
        [QP_UINT16] = H5T_STD_U16LE, [QP_UINT32] = H5T_STD_U32LE,   [QP_UINT64] = H5T_STD_U64LE,
        [QP_INT8] = H5T_STD_I8LE,    [QP_INT16] = H5T_STD_I16LE,    [QP_INT32] = H5T_STD_I32LE,
        [QP_INT64] = H5T_STD_I64LE,  [QP_FLOAT32] = H5T_IEEE_F32LE, [QP_FLOAT64] = H5T_IEEE_F64LE};
    /* HDF5 cannot describe most 8-bit floats, so they are stored as their bits. */
    return standard[dtype] ? standard[dtype] : H5T_STD_U8LE;
}

hid_t qp_hdf5_type(qp_dtype dtype) {
    static hid_t types[QP_DTYPE_END];
    if (types[dtype] <= 0)
        types[dtype] = new_type(dtype);
    return types[dtype];
}

hid_t qp_hdf5_text_type(size_t length) {
    hid_t type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, length ? length : 1);
    H5Tset_strpad(type, H5T_STR_NULLPAD);
    H5Tset_cset(type, H5T_CSET_UTF8);
    return type;
}

hid_t qp_hdf5_link_properties(void) {
    hid_t properties = H5Pcreate(H5P_LINK_CREATE);
    H5Pset_char_encoding(properties, H5T_CSET_UTF8);
    return properties;
}

qp_status qp_hdf5_create_group(hid_t parent, const char *name, hid_t *out, qp_error *error) {
    QP_HANDLE link = qp_hdf5_link_properties(), creation = object_properties(H5P_GROUP_CREATE);
    *out = H5Gcreate2(parent, name, link, creation, H5P_DEFAULT);
    return *out < 0 ? QP_FAIL_WRITING(error) : QP_OK;
}

qp_status qp_hdf5_follow(hid_t parent, const char *name, H5L_type_t link, hid_t *out,
                         qp_error *error) {
    if (link != H5L_TYPE_HARD)
        return QP_FAIL(error, QP_ERROR_FORMAT,
                       QP_NAME " is a soft or external link, which qplanes does not follow", name);
    *out = H5Oopen(parent, name, H5P_DEFAULT);
    return *out < 0 ? QP_FAIL_READING(error) : QP_OK;
}

qp_status qp_hdf5_open(hid_t parent, const char *name, H5I_type_t kind, hid_t *out,
                       qp_error *error) {
    H5L_info_t link;
    bool found = H5Lget_info(parent, name, &link, H5P_DEFAULT) >= 0;
    if (found)
        QP_TRY(qp_hdf5_follow(parent, name, link.type, out, error));
    if (!found || H5Iget_type(*out) != kind)
        return QP_FAIL_DAMAGED(error, "the %s " QP_NAME " is missing or unreadable",
                               kind == H5I_GROUP ? "group" : "dataset", name);
    return QP_OK;
}
