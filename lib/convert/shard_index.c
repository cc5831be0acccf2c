/* A Hugging Face shard index: which file holds each tensor. */
#include "convert/source.h"

#include "core/text.h"

#include <libgen.h>

typedef struct {
    const char *tensor;
    json_t *shard;
} placement;

static int by_shard(const void *left, const void *right) {
    const placement *a = left, *b = right;
    int order = strcmp(json_string_value(a->shard), json_string_value(b->shard));
    return order ? order : strcmp(a->tensor, b->tensor);
}

/* Sorted, so that the order of an index's keys changes nothing. */
static qp_status read_placements(json_t *map, placement *out, qp_error *error) {
    size_t count = 0;
    const char *name;
    json_t *shard;
    json_object_foreach(map, name, shard) {
        if (!json_is_string(shard) || !qp_is_contained_path(json_string_value(shard)))
            return QP_FAIL(error, QP_ERROR_FORMAT,
                           "tensor " QP_NAME ": its shard is not a file inside the folder", name);
        out[count++] = (placement){name, shard};
    }
    qsort(out, count, sizeof *out, by_shard);
    return QP_OK;
}

/* Lists a shard, and notes in `homes` that it holds each of its tensors. */
static qp_status add_shard(qp_source *source, const char *folder, json_t *shard, json_t *homes,
                           qp_error *error) {
    const char *path;
    size_t first = qp_source_count(source);
    QP_TRY(qp_source_add_path(source, folder, json_string_value(shard), &path, error));
    QP_TRY(qp_list_file(source, path, error));
    for (size_t i = first; i < qp_source_count(source); i++) {
        const char *name = qp_source_at(source, i)->name;
        const char *other = json_string_value(json_object_get(homes, name));
        if (other)
            return QP_FAIL(error, QP_ERROR_FORMAT, QP_PATH ": it repeats " QP_NAME " from " QP_PATH,
                           path, name, other);
        if (json_object_set_nocheck(homes, name, shard) != 0)
            return QP_FAIL_MEMORY(error);
    }
    return QP_OK;
}

qp_status qp_list_shard_index(qp_source *source, qp_stream *file, qp_error *error) {
    json_auto_t *index = NULL, *homes = json_object();
    QP_TRY(qp_read_json(file->path, "the shard index", &index, error));
    json_t *map = json_object_get(index, "weight_map");
    if (!json_is_object(map))
        return QP_FAIL(error, QP_ERROR_FORMAT, "it is not a shard index: it has no weight_map");
    size_t count = json_object_size(map);
    QP_SCOPED(qp_drop_memory) placement *places = qp_allocate(count * sizeof *places);
    QP_SCOPED(qp_drop_memory) char *path = strdup(file->path);
    if (!places || !path)
        return QP_FAIL_MEMORY(error);
    QP_TRY(read_placements(map, places, error));
    const char *folder = dirname(path);
    for (const placement *at = places; at < places + count; at++) {
        if (at == places || !json_equal(at->shard, at[-1].shard))
            QP_TRY_IN(add_shard(source, folder, at->shard, homes, error), error,
                      "the shard of tensor " QP_NAME, at->tensor);
        if (!json_equal(json_object_get(homes, at->tensor), at->shard))
            return QP_FAIL(error, QP_ERROR_FORMAT,
                           "tensor " QP_NAME " is not in its shard " QP_NAME, at->tensor,
                           json_string_value(at->shard));
    }
    return QP_OK;
}
