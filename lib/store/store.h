/* What the layer above needs beyond qplanes/file.h. */
#ifndef QP_STORE_STORE_H
#define QP_STORE_STORE_H

#include <qplanes/file.h>

#include "core/feed.h"

/* A step starts on a block of its planes, in all but the largest tensors, and its values are used
 * while they are still in the cache. */
enum { QP_CURSOR_STEP = 1 << 20 };

/* Stores a feed's elements as they are. It reads them twice. */
qp_status qp_writer_add_feed(qp_writer *writer, const char *name, qp_feed *feed, qp_error *error);
/* Quantizes or packs a feed. A large result from one that is not direct lies in a temporary file.
 */
qp_status qp_writer_convert(const qp_writer *writer, qp_feed *feed, const qp_conversion *how,
                            qp_tensor **out, qp_error *error);
/* Where its temporary files go. */
const char *qp_writer_folder(const qp_writer *writer);
/* Makes every later call fail, the commit included. */
void qp_writer_spoil(qp_writer *writer);

const char *qp_file_path(const qp_file *file);

/* Reads a tensor from start to end, in steps of QP_CURSOR_STEP elements. */
typedef struct qp_cursor qp_cursor;

/* Sets `*out` even when it fails. */
qp_status qp_cursor_open(const qp_file *file, const qp_entry *entry, int max_bits, qp_cursor **out,
                         qp_error *error);
/* A packed tensor of the whole shape, which may only be read in the step from `first` on. */
qp_status qp_cursor_window(qp_cursor *cursor, int64_t first, const qp_tensor **out,
                           qp_error *error);
/* A kept tensor needs its own dtype. */
qp_status qp_cursor_read(qp_cursor *cursor, int64_t first, int64_t count, qp_dtype dtype, void *out,
                         qp_error *error);
void qp_cursor_drop(qp_cursor **cursor);

#endif
