/* The list of a file's contents, and its text in /index. */
#ifndef QP_STORE_INDEX_H
#define QP_STORE_INDEX_H

#include <qplanes/file.h>

#include "core/memory.h"
#include "core/shape.h"

enum { QP_FORMAT_VERSION = 1 };
#define QP_FORMAT_NAME "qplanes"
#define QP_INDEX_NAME "index"

typedef struct qp_record {
    qp_entry entry; /* first, so that a pointer to it is a pointer to the record */
    qp_section section;
    size_t position;
    uint64_t digest;
    const char *link;              /* the name as HDF5 has it */
    const struct qp_record *shard; /* the one that holds a tensor, once that is known */
    size_t rank;                   /* its place after qp_index_sort */
} qp_record;

typedef struct qp_index {
    qp_buffer records[QP_SECTION_END]; /* pointers, in order */
    void *by_name[QP_SECTION_END];
} qp_index;

/* The HDF5 groups, which shards lack, and the word for an entry of each section. */
extern const char *const qp_section_groups[QP_SHARDS];
extern const char *const qp_section_words[QP_SECTION_END];

QP_INLINE const qp_record *qp_record_of(const qp_entry *entry) {
    return (const qp_record *)entry;
}

/* The record under whose name a tensor is stored. */
QP_INLINE const qp_record *qp_first_name(const qp_entry *entry) {
    return qp_record_of(entry->tied_to ? entry->tied_to : entry);
}

size_t qp_index_count(const qp_index *index, qp_section section);
qp_record *qp_index_at(const qp_index *index, qp_section section, size_t position);
qp_record *qp_index_find(const qp_index *index, qp_section section, const char *name);
/* Copies the entry, after checking that its name is valid and new. */
qp_status qp_index_add(qp_index *index, qp_section section, const qp_entry *entry, qp_record **out,
                       qp_error *error);
/* Orders each section by rank and then position, but keeps a tie after its first name. */
void qp_index_sort(qp_index *index);
void qp_index_drop(qp_index *index);

void qp_index_print(const qp_index *index, qp_buffer *text);
qp_status qp_index_parse(const char *text, qp_index *index, qp_error *error);

typedef struct qp_digest_text {
    char text[17];
} qp_digest_text;

qp_digest_text qp_digest_format(uint64_t digest);

#endif
