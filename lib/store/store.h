/* What the layer above needs beyond qplanes/file.h. */
#ifndef QP_STORE_STORE_H
#define QP_STORE_STORE_H

#include <qplanes/file.h>

#include "core/feed.h"

/* Stores a feed's elements as they are. It reads them twice. */
qp_status qp_writer_add_feed(qp_writer *writer, const char *name, qp_feed *feed, qp_error *error);
/* Makes every later call fail, the commit included. */
void qp_writer_spoil(qp_writer *writer);

const char *qp_file_path(const qp_file *file);

#endif
