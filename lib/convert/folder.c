/* A Hugging Face folder: weights in one file or under a shard index, and companion files. */
#include "convert/source.h"

#include "core/text.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/stat.h>

/* A list of what a model needs, so that notes and logs beside it are not shipped. */
static const char *const companions[] = {"config.json",
                                         "*_config.json",
                                         "config_*.json",
                                         "params.json",
                                         "modules.json",
                                         "tokenizer*",
                                         "vocab*.json",
                                         "vocab*.txt",
                                         "merges.txt",
                                         "bpe.codes",
                                         "*.tiktoken",
                                         "tekken.json",
                                         "*piece*.model",
                                         "*.spm",
                                         "added_tokens.json",
                                         "special_tokens_map.json",
                                         "normalizer.json",
                                         "*.jinja",
                                         "chat_template.json",
                                         "configuration_*.py",
                                         "modeling_*.py",
                                         "tokenization_*.py",
                                         "*processing_*.py",
                                         "LICENSE*",
                                         "NOTICE*",
                                         NULL};

/* In order of preference, as transformers has it. */
static const char *const weights[] = {"model.safetensors", "model.safetensors.index.json",
                                      "*.safetensors.index.json", "*.safetensors", NULL};
static const char *const pickles[] = {"*.bin", "*.pt", "*.pth", "*.ckpt", NULL};
/* sentence-transformers' modules, such as 1_Pooling, and transformers' templates. */
static const char *const companion_folders[] = {"[0-9]_*", "additional_chat_templates", NULL};

typedef struct {
    struct dirent **entries;
    int count;
} listing;

static int is_visible(const struct dirent *entry) {
    return entry->d_name[0] != '.';
}

static int by_bytes(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

static qp_status list_names(const char *folder, listing *out, qp_error *error) {
    out->count = scandir(folder, &out->entries, is_visible, by_bytes);
    return out->count < 0 ? QP_FAIL_SYSTEM(error, errno, QP_PATH ": cannot list", folder) : QP_OK;
}

static void drop_listing(listing *names) {
    for (int i = 0; i < names->count; i++)
        free(names->entries[i]);
    free(names->entries);
}

static bool matches(const char *const *patterns, const char *name) {
    for (; *patterns; patterns++)
        if (fnmatch(*patterns, name, 0) == 0)
            return true;
    return false;
}

static const char *first_match(const listing *names, const char *const *patterns) {
    for (int i = 0; i < names->count; i++)
        if (matches(patterns, names->entries[i]->d_name))
            return names->entries[i]->d_name;
    return NULL;
}

static qp_status find_weights(const listing *names, const char **out, qp_error *error) {
    *out = NULL;
    for (const char *const *pattern = weights; *pattern && !*out; pattern++)
        for (int i = 0; i < names->count; i++) {
            const char *name = names->entries[i]->d_name;
            if (fnmatch(*pattern, name, 0) != 0)
                continue;
            if (fnmatch("*[0-9]-of-[0-9]*.safetensors", name, 0) == 0)
                return QP_FAIL(error, QP_ERROR_FORMAT,
                               "the shard " QP_NAME " lacks its model.safetensors.index.json",
                               name);
            if (*out)
                return QP_FAIL(error, QP_ERROR_FORMAT,
                               "both " QP_NAME " and " QP_NAME " hold weights; name one of them",
                               *out, name);
            *out = name;
        }
    if (!*out)
        *out = first_match(names, pickles);
    return *out ? QP_OK : QP_FAIL(error, QP_ERROR_FORMAT, "the folder has no .safetensors file");
}

/* Python writes configs that are not JSON, with NaN or Infinity. The tensors' names tell then. */
static void note_quantization(qp_source *source, const char *config_path) {
    json_auto_t *config = NULL;
    if (qp_read_json(config_path, "the config", &config, NULL) != QP_OK)
        return;
    const json_t *settings = json_object_get(config, "quantization_config");
    const char *method = json_string_value(json_object_get(settings, "quant_method"));
    if (json_object_size(settings))
        snprintf(source->quantized, sizeof source->quantized, "%s",
                 method && *method ? method : "an unnamed method");
}

static qp_status add_companions(qp_source *source, const char *folder, const listing *names,
                                size_t root_length, qp_error *error);

static qp_status add_companion_folder(qp_source *source, const char *path, size_t root_length,
                                      qp_error *error) {
    QP_SCOPED(drop_listing) listing names = {0};
    QP_TRY(list_names(path, &names, error));
    return add_companions(source, path, &names, root_length, error);
}

/* `root_length` is where a name inside the model's folder begins in a path, or 0 at the top. */
static qp_status add_companions(qp_source *source, const char *folder, const listing *names,
                                size_t root_length, qp_error *error) {
    bool at_top = !root_length;
    for (int i = 0; i < names->count; i++) {
        const char *name = names->entries[i]->d_name, *path;
        /* A module's few weights travel as a file: the pipeline would not load without them. */
        bool is_companion = matches(companions, name) || (!at_top && matches(weights, name));
        if (!is_companion && !(at_top && matches(companion_folders, name)))
            continue;
        QP_TRY(qp_source_add_path(source, folder, name, &path, error));
        size_t start = at_top ? (size_t)(qp_last_part(path, '/') - path) : root_length;
        struct stat about;
        if (stat(path, &about) == 0 && S_ISDIR(about.st_mode)) {
            if (at_top)
                QP_TRY(add_companion_folder(source, path, start, error));
        } else if (is_companion) {
            qp_buffer_append(&source->files, &(qp_companion){path, path + start},
                             sizeof(qp_companion));
            if (strcmp(path + start, "config.json") == 0)
                note_quantization(source, path);
        }
    }
    return source->files.failed ? QP_FAIL_MEMORY(error) : QP_OK;
}

qp_status qp_list_folder(qp_source *source, const char *folder, qp_error *error) {
    QP_SCOPED(drop_listing) listing names = {0};
    QP_TRY(list_names(folder, &names, error));
    const char *name;
    QP_TRY_IN(find_weights(&names, &name, error), error, QP_PATH, folder);
    QP_TRY(qp_source_add_path(source, folder, name, &source->shard_index, error));
    QP_TRY(qp_list_file(source, source->shard_index, error));
    return add_companions(source, folder, &names, 0, error);
}
