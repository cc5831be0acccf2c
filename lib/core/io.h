/* Files on disk. Messages from reads and writes leave the path to the caller. */
#ifndef QP_CORE_IO_H
#define QP_CORE_IO_H

#include "core/error.h"

#include <sys/types.h>

/* The caller frees the path. */
qp_status qp_join_path(const char *folder, const char *name, char **out, qp_error *error);
/* Opens a regular file for reading. */
qp_status qp_open_input(const char *path, int *descriptor, int64_t *size, qp_error *error);
/* A file of zeros that has no name. Its room on the disk is taken, so writing to it cannot fail. */
qp_status qp_open_scratch(const char *folder, int64_t size, int *descriptor, qp_error *error);
bool qp_is_same_file(const char *a, const char *b);
/* For QP_SCOPED. It ignores -1. */
void qp_close_descriptor(const int *descriptor);

/* All of the bytes, or an error. */
qp_status qp_read_at(int descriptor, int64_t offset, void *out, int64_t nbytes, qp_error *error);
/* Also starts large writes on their way to the disk, so that the final sync has little left. */
qp_status qp_write_at(int descriptor, int64_t offset, const void *bytes, int64_t nbytes,
                      qp_error *error);

/* A temporary file that replaces its target whole, or not at all. */
typedef struct qp_new_file {
    char *folder, *target, *temporary;
    int descriptor; /* -1 once it is synced */
    pid_t owner;    /* a forked child leaves it alone */
    bool keep_existing;
} qp_new_file;

/* Follows a symbolic link, and keeps the permissions of a file that it will replace. */
qp_status qp_new_file_open(qp_new_file *output, const char *path, bool keep_existing,
                           qp_error *error);
/* Syncs and closes the file, unless that is done. */
qp_status qp_new_file_sync(qp_new_file *output, qp_error *error);
/* Syncs the file, renames it, and syncs its folder. */
qp_status qp_new_file_commit(qp_new_file *output, qp_error *error);
/* Removes the temporary file, if it is still there. It accepts a zeroed struct. */
void qp_new_file_drop(qp_new_file *output);

#endif
