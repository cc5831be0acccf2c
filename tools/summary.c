/* What a file holds, and what it costs. */
#include "command.h"

typedef struct {
    json_int_t tensors, elements, bytes;
} tally;

static json_t *describe_tensor(const qp_entry *entry, const qp_details *details) {
    bool measured = details->quality.method[0];
    return json_pack("{s:s, s:o, s:s, s:b, s:s, s:o?, s:I, s:o, s:o, s:s, s:o?, s:o?, s:o?, s:s?}",
                     "name", entry->name, "shape", json_shape(entry->ndim, entry->shape), "type",
                     format_type(entry).text, "packed", entry->bits != 0, "source_dtype",
                     qp_dtype_name(entry->dtype), "group_size",
                     details->group_size ? json_integer(details->group_size) : NULL, "stored_bytes",
                     (json_int_t)details->stored_bytes, "bits_per_weight",
                     json_bits_per_weight(details->stored_bytes, entry->size),
                     "bits_per_weight_in_memory",
                     json_bits_per_weight(details->memory_bytes, entry->size), "compression",
                     compression_names[details->compression], "method",
                     measured ? json_text(details->quality.method) : NULL, "error",
                     measured ? json_number(details->quality.error) : NULL, "worst_row_error",
                     measured ? json_number(details->quality.worst_row_error) : NULL, "tied_to",
                     entry->tied_to ? entry->tied_to->name : NULL);
}

static json_t *describe_tally(tally sum) {
    return json_pack("{s:I, s:I, s:I, s:o}", "tensors", sum.tensors, "elements", sum.elements,
                     "stored_bytes", sum.bytes, "bits_per_weight",
                     json_bits_per_weight(sum.bytes, sum.elements));
}

static qp_status add_tensors(const qp_file *file, int64_t file_bytes, json_t *summary,
                             qp_error *error) {
    json_t *tensors = json_array();
    int failed = json_object_set_new(summary, "tensors", tensors);
    tally packed = {0}, kept = {0};
    for (size_t i = 0; i < qp_file_count(file, QP_TENSORS) && !failed; i++) {
        const qp_entry *entry = qp_file_entry(file, QP_TENSORS, i);
        qp_details details = {.size = sizeof details};
        if (qp_file_details(file, entry, &details, error) != QP_OK)
            return error->status;
        failed |= json_array_append_new(tensors, describe_tensor(entry, &details));
        tally *sum = entry->bits ? &packed : &kept;
        if (!entry->tied_to)
            *sum = (tally){sum->tensors + 1, sum->elements + entry->size,
                           sum->bytes + details.stored_bytes};
    }
    tally whole = {packed.tensors + kept.tensors, packed.elements + kept.elements, file_bytes};
    failed |= json_object_set_new(summary, "packed", describe_tally(packed));
    failed |= json_object_set_new(summary, "kept", describe_tally(kept));
    failed |= json_object_set_new(summary, "total", describe_tally(whole));
    return failed ? no_memory(error) : QP_OK;
}

static qp_status add_metadata(const qp_file *file, const qp_entry *entry, json_t *metadata,
                              qp_error *error) {
    char *text = calloc(entry->size + 1, 1);
    qp_status status =
        text ? qp_file_read(file, entry, NULL, text, entry->size, error) : no_memory(error);
    json_t *value = status == QP_OK ? json_stringn(text, entry->size) : NULL;
    if (status == QP_OK &&
        json_object_set_new(metadata, entry->name, value ? value : json_text(text)))
        status = no_memory(error);
    free(text);
    return status;
}

static bool list_sizes(const qp_file *file, qp_section section, json_t *sizes) {
    int failed = 0;
    for (size_t i = 0; i < qp_file_count(file, section); i++) {
        const qp_entry *entry = qp_file_entry(file, section, i);
        failed |= json_object_set_new(sizes, entry->name, json_integer(entry->size));
    }
    return !failed;
}

static qp_status summarise(const qp_file *file, bool with_metadata, json_t *summary,
                           qp_error *error) {
    if (!list_sizes(file, QP_FILES, json_object_get(summary, "files")) ||
        !list_sizes(file, QP_SHARDS, json_object_get(summary, "shards")))
        return no_memory(error);
    qp_status status = add_tensors(file, qp_file_nbytes(file), summary, error);
    json_t *metadata = json_object_get(summary, "metadata");
    for (size_t i = 0; with_metadata && i < qp_file_count(file, QP_METADATA) && status == QP_OK;
         i++)
        status = add_metadata(file, qp_file_entry(file, QP_METADATA, i), metadata, error);
    return status;
}

qp_status summarise_file(const char *path, bool with_metadata, json_t **out, qp_error *error) {
    qp_file *file;
    if (qp_file_open(path, &file, error) != QP_OK)
        return error->status;
    json_auto_t *summary = json_pack("{s:o, s:{}, s:{}, s:{}}", "path", json_text(path), "metadata",
                                     "files", "shards");
    qp_status status = summary ? summarise(file, with_metadata, summary, error) : no_memory(error);
    qp_file_free(file);
    *out = status == QP_OK ? json_incref(summary) : NULL;
    return status;
}

qp_status summarise_tensor(const char *path, const char *name, json_t **out, qp_error *error) {
    qp_file *file = NULL;
    const qp_entry *entry;
    qp_details details = {.size = sizeof details};
    json_auto_t *description = NULL;
    bool failed = qp_file_open(path, &file, error) ||
                  qp_file_find(file, QP_TENSORS, name, &entry, error) ||
                  qp_file_details(file, entry, &details, error) ||
                  (!(description = describe_tensor(entry, &details)) && no_memory(error)) ||
                  (entry->bits && describe_planes(file, entry, description, error));
    qp_file_free(file);
    *out = failed ? NULL : json_incref(description);
    return failed ? error->status : QP_OK;
}

void print_totals(const json_t *summary) {
    static const char *const rows[] = {"packed", "kept", "total"};
    for (size_t i = 0; i < sizeof rows / sizeof rows[0]; i++) {
        const json_t *sum = json_object_get(summary, rows[i]);
        const json_t *bits = json_object_get(sum, "bits_per_weight");
        printf("%-7s %6lld tensors %14lld weights %10s", rows[i],
               json_integer_value(json_object_get(sum, "tensors")),
               json_integer_value(json_object_get(sum, "elements")),
               format_bytes(json_integer_value(json_object_get(sum, "stored_bytes"))).text);
        if (json_is_real(bits))
            printf(" %7.3f bits per weight", json_real_value(bits));
        putchar('\n');
    }
}
