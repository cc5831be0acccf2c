#include "store/index.h"

#include "core/dtype.h"
#include "core/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <search.h>
#include <stdio.h>

const char *const qp_section_groups[QP_SHARDS] = {"tensors", "metadata", "files"};
const char *const qp_section_words[QP_SECTION_END] = {"tensor", "metadata", "file", "shard"};

static const char heading[] = "kind\tname\tcodes\tdtype\tshape\tdigest\ttie\n";
enum { KIND, NAME, CODES, DTYPE, SHAPE, DIGEST, TIE, FIELD_END };

static void escape(const char *name, qp_buffer *link) {
    if (!*name)
        qp_buffer_print(link, "%%");
    bool is_dot = strcmp(name, ".") == 0;
    for (const unsigned char *at = (const unsigned char *)name; *at; at++) {
        if (is_dot || *at == '/' || *at == '%' || *at < ' ' || *at == 0x7f)
            qp_buffer_print(link, "%%%02X", *at);
        else
            qp_buffer_append(link, at, 1);
    }
}

/* A link that `escape` would not give is caught when the name is escaped again. */
static void unescape(const char *link, qp_buffer *name) {
    qp_buffer_append(name, "", 0);
    for (; *link; link++) {
        char byte = *link;
        if (byte == '%') {
            if (!isxdigit((unsigned char)link[1]) || !isxdigit((unsigned char)link[2]))
                return;
            byte = (char)strtol((char[]){link[1], link[2], '\0'}, NULL, 16);
            link += 2;
        }
        qp_buffer_append(name, &byte, 1);
    }
}

size_t qp_index_count(const qp_index *index, qp_section section) {
    return index->records[section].size / sizeof(qp_record *);
}

qp_record *qp_index_at(const qp_index *index, qp_section section, size_t position) {
    if (position >= qp_index_count(index, section))
        return NULL;
    return ((qp_record **)index->records[section].bytes)[position];
}

static int compare_names(const void *left, const void *right) {
    return strcmp(((const qp_entry *)left)->name, ((const qp_entry *)right)->name);
}

qp_record *qp_index_find(const qp_index *index, qp_section section, const char *name) {
    qp_record **found = tfind(&(qp_entry){.name = name}, &index->by_name[section], compare_names);
    return found ? *found : NULL;
}

static qp_status check_name(const qp_index *index, qp_section section, const char *name,
                            qp_error *error) {
    if (!qp_is_utf8(name, strlen(name)))
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "the name is not UTF-8");
    if ((section >= QP_FILES && !qp_is_contained_path(name)) ||
        (section == QP_SHARDS && strchr(name, '/')))
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "the name is not a path inside a folder");
    if (qp_index_find(index, section, name))
        return QP_FAIL(error, QP_ERROR_ARGUMENT, "the name is used twice");
    return QP_OK;
}

qp_status qp_index_add(qp_index *index, qp_section section, const qp_entry *entry, qp_record **out,
                       qp_error *error) {
    QP_TRY(check_name(index, section, entry->name, error));
    QP_SCOPED(qp_buffer_drop) qp_buffer link = {0};
    escape(entry->name, &link);
    size_t shape_bytes = entry->ndim * sizeof(int64_t), name_bytes = strlen(entry->name) + 1;
    qp_record *record = link.failed || !link.bytes
                            ? NULL
                            : malloc(sizeof *record + shape_bytes + name_bytes + link.size + 1);
    if (!record)
        return QP_FAIL_MEMORY(error);
    *record = (qp_record){*entry, section, qp_index_count(index, section), .rank = SIZE_MAX};
    char *tail = (char *)(record + 1);
    record->entry.shape = memcpy(tail, entry->shape, shape_bytes);
    record->entry.name = memcpy(tail + shape_bytes, entry->name, name_bytes);
    record->link = memcpy(tail + shape_bytes + name_bytes, link.bytes, link.size + 1);
    if (!tsearch(record, &index->by_name[section], compare_names)) {
        free(record);
        return QP_FAIL_MEMORY(error);
    }
    qp_buffer_append(&index->records[section], &record, sizeof(qp_record *));
    *out = record;
    return index->records[section].failed ? QP_FAIL_MEMORY(error) : QP_OK;
}

static int compare_ranks(const void *left, const void *right) {
    const qp_record *a = *(qp_record *const *)left, *b = *(qp_record *const *)right;
    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

void qp_index_sort(qp_index *index) {
    for (qp_section section = 0; section < QP_SECTION_END; section++) {
        size_t count = qp_index_count(index, section);
        qp_record **records = (qp_record **)index->records[section].bytes;
        for (size_t i = 0; i < count; i++)
            if (records[i]->rank < qp_first_name(&records[i]->entry)->rank)
                records[i]->rank = qp_first_name(&records[i]->entry)->rank;
        if (count)
            qsort((void *)records, count, sizeof(qp_record *), compare_ranks);
        for (size_t i = 0; i < count; i++)
            records[i]->position = i;
    }
}

void qp_index_drop(qp_index *index) {
    for (qp_section section = 0; section < QP_SECTION_END; section++) {
        tdestroy(index->by_name[section], free);
        qp_buffer_drop(&index->records[section]);
    }
}

qp_digest_text qp_digest_format(uint64_t digest) {
    qp_digest_text out;
    snprintf(out.text, sizeof out.text, "%016" PRIx64, digest);
    return out;
}

static void print_record(const qp_record *record, qp_buffer *text) {
    const qp_entry *entry = &record->entry;
    char codes[16] = "-", tie[24] = "-";
    if (entry->bits)
        snprintf(codes, sizeof codes, "%sint%d", entry->is_signed ? "" : "u", entry->bits);
    if (entry->tied_to)
        snprintf(tie, sizeof tie, "%zu", ((const qp_record *)entry->tied_to)->position);
    qp_shape shape = {.ndim = entry->ndim};
    memcpy(shape.dims, entry->shape, entry->ndim * sizeof(int64_t));
    qp_buffer_print(text, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", qp_section_words[record->section],
                    record->link, codes, qp_dtype_name(entry->dtype), qp_shape_format(&shape).text,
                    qp_digest_format(record->digest).text, tie);
}

void qp_index_print(const qp_index *index, qp_buffer *text) {
    qp_buffer_print(text, "%s", heading);
    for (qp_section section = 0; section < QP_SECTION_END; section++)
        for (size_t position = 0; position < qp_index_count(index, section); position++)
            print_record(qp_index_at(index, section, position), text);
}

static bool parse_shape(const char *text, qp_shape *shape) {
    int64_t dims[QP_MAX_RANK];
    int ndim = 0;
    for (char *end; ndim < QP_MAX_RANK && *(text += strcspn(text, "0123456789")); text = end)
        dims[ndim++] = strtoll(text, &end, 10);
    return qp_shape_init(shape, ndim, dims, NULL) == QP_OK;
}

/* It parses loosely, then prints the record again and wants the same line. */
static qp_status parse_line(const char *line, size_t length, qp_index *index, qp_error *error) {
    QP_SCOPED(qp_drop_memory) char *copy = strndup(line, length);
    if (!copy)
        return QP_FAIL_MEMORY(error);
    char *fields[FIELD_END], *rest = copy;
    for (int i = 0; i < FIELD_END; i++)
        if (!(fields[i] = strsep(&rest, "\t")))
            return QP_FAIL(error, QP_ERROR_FORMAT, "it has too few fields");
    qp_section section = 0;
    while (section < QP_SECTION_END && strcmp(fields[KIND], qp_section_words[section]) != 0)
        section++;
    qp_shape shape;
    long bits = strtol(fields[CODES] + strcspn(fields[CODES], "0123456789"), NULL, 10);
    qp_entry entry = {.bits = (int)qp_min(bits, QP_MAX_BITS),
                      .is_signed = bits && fields[CODES][0] == 'i',
                      .dtype = qp_dtype_from_name(fields[DTYPE])};
    if (section == QP_SECTION_END || !entry.dtype || !parse_shape(fields[SHAPE], &shape) ||
        (section != QP_TENSORS && (bits || entry.dtype != QP_UINT8 || shape.ndim != 1)))
        return QP_FAIL(error, QP_ERROR_FORMAT, "its kind, type or shape is not valid");
    QP_SCOPED(qp_buffer_drop) qp_buffer name = {0}, printed = {0};
    unescape(fields[NAME], &name);
    if (name.failed)
        return QP_FAIL_MEMORY(error);
    entry.name = name.bytes;
    entry.ndim = shape.ndim;
    entry.shape = shape.dims;
    entry.size = shape.size;
    uint64_t digest = strtoull(fields[DIGEST], NULL, 16);
    const qp_record *tie = qp_index_at(index, QP_TENSORS, strtoull(fields[TIE], NULL, 10));
    if (section == QP_TENSORS && fields[TIE][0] != '-' && tie && !tie->entry.tied_to &&
        tie->digest == digest)
        entry.tied_to = &tie->entry;
    qp_record *record;
    QP_TRY(qp_index_add(index, section, &entry, &record, error));
    record->digest = digest;
    print_record(record, &printed);
    if (printed.failed)
        return QP_FAIL_MEMORY(error);
    if (printed.size != length + 1 || memcmp(printed.bytes, line, printed.size) != 0)
        return QP_FAIL(error, QP_ERROR_FORMAT, "it is not in the standard form");
    return QP_OK;
}

qp_status qp_index_parse(const char *text, qp_index *index, qp_error *error) {
    if (strncmp(text, heading, strlen(heading)) != 0)
        return QP_FAIL(error, QP_ERROR_FORMAT, "damaged: the index lacks its heading");
    text += strlen(heading);
    for (size_t number = 2; *text; number++) {
        size_t length = strcspn(text, "\n");
        qp_status status = parse_line(text, length, index, error);
        if (status == QP_ERROR_MEMORY)
            return status;
        if (status != QP_OK) {
            qp_error_prefix(error, "damaged: line %zu of the index", number);
            if (error)
                error->status = QP_ERROR_FORMAT;
            return QP_ERROR_FORMAT;
        }
        text += length + 1;
    }
    return QP_OK;
}
