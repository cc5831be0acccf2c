/* Opening a file and its shards, and listing them. */
#include "store/reader.h"

#include "core/io.h"
#include "store/checksum.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

/* These stay readable if the set is replaced. Later ones are opened for each read. */
enum { MOST_OPEN_SHARDS = 128 };
enum { MOST_TRIES = 100 };

static qp_status read_root(hid_t root, qp_attributes *attributes, qp_error *error) {
    const qp_attribute_value *values = attributes->values;
    /* Another program's attribute of this name may have any type. */
    if (qp_attribute_read(root, QP_ATTRIBUTE_FORMAT, attributes, NULL) != QP_OK ||
        strcmp(values[QP_ATTRIBUTE_FORMAT].text, QP_FORMAT_NAME) != 0)
        return QP_FAIL(error, QP_ERROR_FORMAT,
                       "not a qplanes file: it is HDF5, but from another program, or damaged");
    QP_TRY(qp_attribute_read(root, QP_ATTRIBUTE_VERSION, attributes, error));
    int64_t version = values[QP_ATTRIBUTE_VERSION].integer;
    if (version < 1)
        return QP_FAIL_DAMAGED(error, "it has no valid version");
    if (version > QP_FORMAT_VERSION)
        return QP_FAIL(error, QP_ERROR_FORMAT,
                       "it has format version %" PRId64
                       ", and this qplanes reads up to %d; upgrade it",
                       version, QP_FORMAT_VERSION);
    return qp_attribute_read(root, QP_ATTRIBUTE_INDEX_DIGEST, attributes, error);
}

static qp_status read_index(qp_file *file, const char *digest, qp_error *error) {
    qp_dataset_spec spec = qp_vector_spec(QP_UINT8, -1, true);
    QP_SCOPED(qp_dataset_close) qp_dataset dataset = {0};
    QP_TRY(qp_dataset_open(&dataset, &file->container, file->container.file, QP_INDEX_NAME, &spec,
                           error));
    size_t length = dataset.spec.shape.size;
    QP_SCOPED(qp_drop_memory) char *text = calloc(length + 1, 1);
    if (!text)
        return QP_FAIL_MEMORY(error);
    QP_TRY(qp_dataset_read(&dataset, text, error));
    file->digest = qp_checksum(text, length);
    if (strcmp(digest, qp_digest_format(file->digest).text) != 0 || strlen(text) != length)
        return QP_FAIL_DAMAGED(error, "the index fails its digest");
    return qp_index_parse(text, &file->index, error);
}

/* Callers allocate by the index, so it must not promise more than the file could hold. A shard's
 * tensors are checked by their own index, which must agree. */
static qp_status check_sizes(const qp_file *file, qp_error *error) {
    qp_section first = qp_file_count(file, QP_SHARDS) ? QP_METADATA : QP_TENSORS;
    for (qp_section section = first; section < QP_SHARDS; section++)
        for (size_t i = 0; i < qp_file_count(file, section); i++) {
            const qp_entry *entry = qp_file_entry(file, section, i);
            int64_t bits = entry->bits ? entry->bits : 8 * (int64_t)qp_dtype_size(entry->dtype);
            if (entry->size * bits / 8 / qp_zstd_filter.most_ratio > file->container.size)
                return QP_FAIL_DAMAGED(error, "the file is too small to hold " QP_NAME,
                                       entry->name);
        }
    return QP_OK;
}

static qp_status read_structure(qp_file *file, qp_error *error) {
    QP_ENTER_HDF5();
    QP_TRY(qp_container_open(&file->container, file->path, error));
    file->nbytes = file->container.size;
    qp_attributes attributes = {0};
    QP_TRY(read_root(file->container.file, &attributes, error));
    QP_TRY(read_index(file, attributes.values[QP_ATTRIBUTE_INDEX_DIGEST].text, error));
    for (qp_section section = 0; section < QP_SHARDS; section++)
        QP_TRY(qp_hdf5_open(file->container.file, qp_section_groups[section], H5I_GROUP,
                            &file->groups[section], error));
    return check_sizes(file, error);
}

void qp_file_drop(qp_file **file) {
    qp_file_free(*file);
}

static qp_file *take_file(qp_file **file) {
    qp_file *taken = *file;
    *file = NULL;
    return taken;
}

qp_status qp_file_open_alone(const char *path, qp_file **out, qp_error *error) {
    QP_SCOPED(qp_file_drop) qp_file *file = calloc(1, sizeof *file);
    if (!file || !(file->path = strdup(path)))
        return QP_FAIL_MEMORY(error);
    QP_TRY(read_structure(file, error));
    *out = take_file(&file);
    return QP_OK;
}

qp_status qp_shard_open(const qp_file *file, const qp_record *shard, qp_file **out,
                        qp_error *error) {
    const char *path = file->shards[shard->position].path;
    if (access(path, F_OK) != 0 && errno == ENOENT)
        return QP_FAIL(error, QP_ERROR_FORMAT,
                       "it is missing; a model's shards must lie beside its index");
    QP_SCOPED(qp_file_drop) qp_file *opened = NULL;
    QP_TRY(qp_file_open_alone(path, &opened, error));
    if (opened->digest != shard->digest || qp_file_count(opened, QP_SHARDS))
        return QP_FAIL(error, QP_ERROR_FORMAT,
                       "it does not match the index: it is from another model, or was changed");
    *out = take_file(&opened);
    return QP_OK;
}

static bool is_same_tensor(const qp_record *a, const qp_record *b) {
    const qp_entry *x = &a->entry, *y = &b->entry;
    return a->digest == b->digest && x->bits == y->bits && x->is_signed == y->is_signed &&
           x->dtype == y->dtype && x->ndim == y->ndim &&
           memcmp(x->shape, y->shape, x->ndim * sizeof *x->shape) == 0;
}

static qp_status add_shard(qp_file *file, const qp_record *shard, qp_error *error) {
    QP_SCOPED(qp_file_drop) qp_file *opened = NULL;
    QP_TRY(qp_shard_open(file, shard, &opened, error));
    for (size_t i = 0; i < qp_file_count(opened, QP_TENSORS); i++) {
        const qp_record *own = qp_index_at(&opened->index, QP_TENSORS, i);
        qp_record *listed = qp_index_find(&file->index, QP_TENSORS, own->entry.name);
        if (!listed || listed->shard || !is_same_tensor(listed, own))
            return QP_FAIL_DAMAGED(error, "its tensor " QP_NAME " differs from the index",
                                   own->entry.name);
        listed->shard = shard;
    }
    file->nbytes += opened->nbytes;
    if (shard->position < MOST_OPEN_SHARDS)
        file->shards[shard->position].file = take_file(&opened);
    return QP_OK;
}

/* Shards lie beside the path as it was given, as in a cache of links, or beside the file itself. */
static qp_status find_shard_folder(const qp_file *file, char **out, qp_error *error) {
    QP_SCOPED(qp_drop_memory) char *given = strdup(file->path), *first = NULL;
    if (!given || !(*out = realpath(dirname(given), NULL)))
        return QP_FAIL_SYSTEM(error, errno, "cannot resolve the path");
    QP_TRY(qp_join_path(*out, qp_file_entry(file, QP_SHARDS, 0)->name, &first, error));
    if (access(first, F_OK) == 0)
        return QP_OK;
    free(*out);
    if (!(*out = realpath(file->path, NULL)))
        return QP_FAIL_SYSTEM(error, errno, "cannot resolve the path");
    *strrchr(*out, '/') = '\0';
    return QP_OK;
}

static qp_status open_shards(qp_file *file, bool needs_all, qp_error *error) {
    size_t count = qp_file_count(file, QP_SHARDS);
    QP_SCOPED(qp_drop_memory) char *folder = NULL;
    if (!(file->shards = calloc(count, sizeof *file->shards)))
        return QP_FAIL_MEMORY(error);
    QP_TRY(find_shard_folder(file, &folder, error));
    for (size_t i = 0; i < count; i++) {
        const qp_record *shard = qp_index_at(&file->index, QP_SHARDS, i);
        QP_TRY(qp_join_path(folder, shard->entry.name, &file->shards[i].path, error));
        qp_status status = add_shard(file, shard, error);
        if (needs_all || status == QP_ERROR_MEMORY)
            QP_TRY_IN(status, error, "shard " QP_NAME, shard->entry.name);
    }
    for (size_t i = 0; needs_all && i < qp_file_count(file, QP_TENSORS); i++) {
        const qp_record *record = qp_index_at(&file->index, QP_TENSORS, i);
        if (!qp_first_name(&record->entry)->shard)
            return QP_FAIL_DAMAGED(error, "no shard holds " QP_NAME, record->entry.name);
    }
    return QP_OK;
}

bool qp_file_is_replaced(const qp_file *file, const char *path) {
    struct stat then, now;
    return fstat(file->container.descriptor, &then) != 0 || stat(path, &now) != 0 ||
           then.st_dev != now.st_dev || then.st_ino != now.st_ino;
}

/* A save that replaces the set meanwhile removes its shards, and then the new set is opened. */
static qp_status open_model(const char *path, bool needs_all, qp_file **out, qp_error *error) {
    for (int tries = 1;; tries++) {
        QP_SCOPED(qp_file_drop) qp_file *file = NULL;
        QP_TRY_IN(qp_file_open_alone(path, &file, error), error, QP_PATH, path);
        bool is_set = qp_file_count(file, QP_SHARDS);
        qp_status status = is_set ? open_shards(file, needs_all, error) : QP_OK;
        if (is_set && tries < MOST_TRIES && qp_file_is_replaced(file, path))
            continue;
        QP_TRY_IN(status, error, QP_PATH, path);
        *out = take_file(&file);
        return QP_OK;
    }
}

qp_status qp_file_open(const char *path, qp_file **out, qp_error *error) {
    return open_model(path, true, out, error);
}

qp_status qp_file_salvage(const char *path, qp_file **out, qp_error *error) {
    return open_model(path, false, out, error);
}

void qp_file_free(qp_file *file) {
    if (!file)
        return;
    for (size_t i = 0; file->shards && i < qp_file_count(file, QP_SHARDS); i++) {
        qp_file_free(file->shards[i].file);
        free(file->shards[i].path);
    }
    for (qp_section section = 0; section < QP_SHARDS; section++)
        qp_hdf5_close(&file->groups[section]);
    qp_hdf5_close(&file->container.file);
    qp_index_drop(&file->index);
    free(file->shards);
    free(file->path);
    free(file);
}

bool qp_file_reads(const qp_file *file, const char *path) {
    bool found = qp_is_same_file(path, file->path);
    for (size_t i = 0; !found && i < qp_file_count(file, QP_SHARDS); i++)
        found = qp_is_same_file(path, file->shards[i].path);
    return found;
}

int64_t qp_file_nbytes(const qp_file *file) {
    return file->nbytes;
}

size_t qp_file_count(const qp_file *file, qp_section section) {
    return (unsigned)section < QP_SECTION_END ? qp_index_count(&file->index, section) : 0;
}

const qp_entry *qp_file_entry(const qp_file *file, qp_section section, size_t position) {
    if (position >= qp_file_count(file, section))
        return NULL;
    return &qp_index_at(&file->index, section, position)->entry;
}

qp_status qp_file_find(const qp_file *file, qp_section section, const char *name,
                       const qp_entry **out, qp_error *error) {
    if ((unsigned)section >= QP_SECTION_END)
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "%d is no qp_section", section);
    const qp_record *record = qp_index_find(&file->index, section, name);
    if (!record)
        return QP_FAIL(error, QP_ERROR_NOT_FOUND, QP_PATH ": there is no %s " QP_NAME, file->path,
                       qp_section_words[section], name);
    *out = &record->entry;
    return QP_OK;
}

qp_status qp_blame_entry(qp_status status, const qp_file *file, const qp_entry *entry,
                         qp_error *error) {
    const qp_record *shard = qp_first_name(entry)->shard;
    if (status != QP_OK && shard)
        qp_error_prefix(error, "shard " QP_NAME, shard->entry.name);
    QP_TRY_IN(status, error, QP_PATH ": %s " QP_NAME, file->path,
              qp_section_words[qp_record_of(entry)->section], entry->name);
    return QP_OK;
}

qp_status qp_tensor_open(const qp_file *file, const qp_entry *entry, qp_open_tensor *out,
                         qp_error *error) {
    const qp_record *record = qp_record_of(entry),
                    *home = file->shards ? qp_first_name(entry) : record;
    if (record->section != QP_TENSORS)
        return QP_FAIL(error, QP_ERROR_TYPE, "it is not a tensor");
    if (file->shards && !home->shard)
        return QP_FAIL(error, QP_ERROR_FORMAT, "its shard is missing or damaged");
    if (file->shards && !file->shards[home->shard->position].file)
        QP_TRY(qp_shard_open(file, home->shard, &out->shard, error));
    const qp_file *holder = out->shard     ? out->shard
                            : file->shards ? file->shards[home->shard->position].file
                                           : file;
    QP_TRY(qp_node_open(&holder->container, holder->groups[QP_TENSORS], home->link, &out->stored,
                        error));
    const qp_tensor *header = &out->stored->header;
    qp_record found = {{NULL, qp_tensor_bits(header), qp_tensor_is_signed(header),
                        header->source_dtype, header->shape.ndim, header->shape.dims, 0, NULL},
                       .digest = out->stored->digest};
    if (!is_same_tensor(&found, record))
        return QP_FAIL_DAMAGED(error, "its attributes or checksums differ from the index");
    return QP_OK;
}

void qp_tensor_close(qp_open_tensor *tensor) {
    qp_stored_node_drop(&tensor->stored);
    qp_file_free(tensor->shard);
}
