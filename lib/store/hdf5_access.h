/* The way into libhdf5, which handles only the file's structure; data bypasses it. */
#ifndef QP_STORE_HDF5_ACCESS_H
#define QP_STORE_HDF5_ACCESS_H

#include "core/error.h"

#include <hdf5.h>

/* Holds our lock and silences HDF5's error printing, until the end of the scope. It may nest. */
#define QP_ENTER_HDF5()                                                                            \
    QP_SCOPED(qp_hdf5_leave) __attribute__((unused)) qp_hdf5_visit visit = qp_hdf5_enter()

typedef struct qp_hdf5_visit {
    H5E_auto2_t printer;
    void *printer_context;
} qp_hdf5_visit;

qp_hdf5_visit qp_hdf5_enter(void);
void qp_hdf5_leave(const qp_hdf5_visit *visit);
bool qp_hdf5_is_entered(void);

/* Declares a handle of any kind that closes with its scope. */
#define QP_HANDLE QP_SCOPED(qp_hdf5_close) hid_t
/* Ignores a handle of 0 or less, and leaves 0. */
void qp_hdf5_close(hid_t *handle);

/* Sets an error from the HDF5 call that has just failed. */
void qp_hdf5_explain(qp_error *error, qp_status status, const char *doing);
#define QP_FAIL_HDF5(error, status, doing) (qp_hdf5_explain(error, status, doing), status)
#define QP_FAIL_READING(error) QP_FAIL_HDF5(error, QP_ERROR_FORMAT, "damaged")
#define QP_FAIL_WRITING(error) QP_FAIL_HDF5(error, QP_ERROR_SYSTEM, "cannot write")
#define QP_FAIL_DAMAGED(error, ...) QP_FAIL(error, QP_ERROR_FORMAT, "damaged: " __VA_ARGS__)

/* An open file. Its descriptor belongs to HDF5. */
typedef struct qp_container {
    hid_t file;
    int descriptor;
    int64_t size; /* when reading */
} qp_container;

qp_status qp_container_create(qp_container *container, const char *path, qp_error *error);
qp_status qp_container_open(qp_container *container, const char *path, qp_error *error);
/* Writes what HDF5 holds back, and closes the file. */
qp_status qp_container_finish(qp_container *container, qp_error *error);
/* Closes a file being written, whose contents no longer matter. */
void qp_container_abandon(qp_container *container);

/* These are called inside QP_ENTER_HDF5. A handle under 0 is a failure. */

/* Shared, and never to be closed. */
hid_t qp_hdf5_type(qp_dtype dtype);
hid_t qp_hdf5_text_type(size_t length);
/* For a new link with a UTF-8 name. */
hid_t qp_hdf5_link_properties(void);
qp_status qp_hdf5_create_group(hid_t parent, const char *name, hid_t *out, qp_error *error);
/* Both follow only a hard link. */
qp_status qp_hdf5_follow(hid_t parent, const char *name, H5L_type_t link, hid_t *out,
                         qp_error *error);
qp_status qp_hdf5_open(hid_t parent, const char *name, H5I_type_t kind, hid_t *out,
                       qp_error *error);

#endif
