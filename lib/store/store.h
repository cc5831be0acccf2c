/* What the layer above needs beyond qplanes/file.h. */
#ifndef QP_STORE_STORE_H
#define QP_STORE_STORE_H

#include <qplanes/file.h>

#include "core/feed.h"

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

typedef qp_status qp_value_user(void *context, int64_t first, int64_t count, const void *values,
                                qp_error *error);

/* Hands over all of a tensor's values in order, in pieces. A kept tensor needs its own dtype. */
qp_status qp_file_read_values(const qp_file *file, const qp_entry *entry, int max_bits,
                              qp_dtype dtype, qp_value_user *use, void *context, qp_error *error);

#endif
