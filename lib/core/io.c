#include "core/io.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

enum { WRITE_PIECE = 4 << 20, WRITE_BACK_FROM = 256 << 10 };

static qp_status check_regular(const struct stat *about, qp_error *error) {
    if (S_ISDIR(about->st_mode))
        return QP_FAIL_SYSTEM(error, EISDIR, "needs to be a file");
    return S_ISREG(about->st_mode) ? QP_OK
                                   : QP_FAIL(error, QP_ERROR_ARGUMENT, "is not a regular file");
}

qp_status qp_join_path(const char *folder, const char *name, char **out, qp_error *error) {
    char *path;
    if (asprintf(&path, "%s/%s", folder, name) < 0)
        return QP_FAIL_MEMORY(error);
    *out = path;
    return QP_OK;
}

qp_status qp_open_input(const char *path, int *descriptor, int64_t *size, qp_error *error) {
    /* Without O_NONBLOCK, a named pipe would hang here. */
    *descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat about;
    if (*descriptor < 0 || fstat(*descriptor, &about) != 0)
        return QP_FAIL_SYSTEM(error, errno, "cannot open");
    *size = about.st_size;
    return check_regular(&about, error);
}

static qp_status create_temporary(const char *folder, mode_t mode, char **path, int *descriptor,
                                  qp_error *error) {
    uint64_t token;
    char *name;
    if (getentropy(&token, sizeof token) != 0)
        return QP_FAIL_SYSTEM(error, errno, "cannot create");
    if (asprintf(&name, "%s/.qplanes-%016" PRIx64 ".tmp", folder, token) < 0)
        return QP_FAIL_MEMORY(error);
    *descriptor = open(name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (*descriptor < 0) {
        qp_error_set_system(error, errno, "cannot create");
        free(name);
        return QP_ERROR_SYSTEM;
    }
    *path = name;
    return QP_OK;
}

qp_status qp_open_scratch(const char *folder, int64_t size, int *descriptor, qp_error *error) {
    QP_SCOPED(qp_drop_memory) char *path = NULL;
    QP_TRY_IN(create_temporary(folder, 0600, &path, descriptor, error), error, QP_PATH, folder);
    unlink(path);
    int number = EINTR;
    while (number == EINTR)
        number = posix_fallocate(*descriptor, 0, size);
    return number ? QP_FAIL_SYSTEM(error, number, QP_PATH ": cannot write a temporary file", folder)
                  : QP_OK;
}

bool qp_is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

void qp_close_descriptor(const int *descriptor) {
    if (*descriptor >= 0)
        close(*descriptor);
}

qp_status qp_read_at(int descriptor, int64_t offset, void *out, int64_t nbytes, qp_error *error) {
    for (int64_t done = 0; done < nbytes;) {
        ssize_t got = pread(descriptor, (char *)out + done, nbytes - done, offset + done);
        if (got == 0)
            return QP_FAIL(error, QP_ERROR_FORMAT, "the file is truncated at byte %" PRId64,
                           offset + done);
        if (got < 0 && errno != EINTR)
            return QP_FAIL_SYSTEM(error, errno, "cannot read");
        done += qp_max(got, 0);
    }
    return QP_OK;
}

qp_status qp_write_at(int descriptor, int64_t offset, const void *bytes, int64_t nbytes,
                      qp_error *error) {
    for (int64_t done = 0; done < nbytes;) {
        ssize_t put = pwrite(descriptor, (const char *)bytes + done,
                             qp_min(nbytes - done, WRITE_PIECE), offset + done);
        if (put < 0 && errno != EINTR)
            return QP_FAIL_SYSTEM(error, errno, "cannot write");
        if (put >= WRITE_BACK_FROM)
            sync_file_range(descriptor, offset + done, put, SYNC_FILE_RANGE_WRITE);
        done += qp_max(put, 0);
    }
    return QP_OK;
}

static qp_status refuse_existing(qp_error *error) {
    return QP_FAIL_SYSTEM(error, EEXIST, "not replaced");
}

qp_status qp_new_file_open(qp_new_file *output, const char *path, bool keep_existing,
                           qp_error *error) {
    *output = (qp_new_file){.owner = getpid(), .keep_existing = keep_existing};
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (exists)
        QP_TRY(check_regular(&old, error));
    if (exists && keep_existing)
        return refuse_existing(error);

    /* An absolute path, since the process may change its folder before the commit. */
    QP_SCOPED(qp_drop_memory) char *full = exists ? realpath(path, NULL) : strdup(path);
    if (!full)
        return QP_FAIL_SYSTEM(error, errno, "cannot resolve the path");
    char *slash = strrchr(full, '/');
    const char *name = slash ? slash + 1 : full;
    if (slash)
        *slash = '\0';
    output->folder = realpath(!slash ? "." : *full ? full : "/", NULL);
    if (!output->folder || !*name)
        return QP_FAIL_SYSTEM(error, *name ? errno : ENOENT, "cannot create");
    QP_TRY(qp_join_path(output->folder, name, &output->target, error));
    return create_temporary(output->folder, exists ? 0600 : 0666, &output->temporary,
                            &output->descriptor, error);
}

static int rename_unless_taken(const char *from, const char *to) {
    int result = renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE);
    /* Network file systems lack that flag. */
    if (result == 0 || errno != EINVAL)
        return result;
    errno = EEXIST;
    return access(to, F_OK) == 0 ? -1 : rename(from, to);
}

qp_status qp_new_file_sync(qp_new_file *output, qp_error *error) {
    if (output->descriptor < 0)
        return QP_OK;
    struct stat old;
    if (stat(output->target, &old) == 0)
        fchmod(output->descriptor, old.st_mode & 0777);
    if (fsync(output->descriptor) != 0)
        return QP_FAIL_SYSTEM(error, errno, "cannot write");
    close(output->descriptor);
    output->descriptor = -1;
    return QP_OK;
}

qp_status qp_new_file_commit(qp_new_file *output, qp_error *error) {
    QP_TRY(qp_new_file_sync(output, error));
    if ((output->keep_existing ? rename_unless_taken : rename)(output->temporary, output->target))
        return errno == EEXIST ? refuse_existing(error)
                               : QP_FAIL_SYSTEM(error, errno, "cannot put the file in place");
    /* Some file systems cannot sync a folder, and the file is in place either way. */
    QP_SCOPED(qp_close_descriptor)
    int folder = open(output->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0)
        fsync(folder);
    free(output->temporary);
    output->temporary = NULL;
    return QP_OK;
}

void qp_new_file_drop(qp_new_file *output) {
    if (output->temporary)
        qp_close_descriptor(&output->descriptor);
    if (output->temporary && output->owner == getpid())
        unlink(output->temporary);
    free(output->folder);
    free(output->temporary);
    free(output->target);
    *output = (qp_new_file){0};
}
