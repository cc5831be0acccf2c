/* Checks on users' text. */
#ifndef QP_CORE_TEXT_H
#define QP_CORE_TEXT_H

#include "core/common.h"

bool qp_is_utf8(const char *text, size_t length);
/* A relative path with no empty, "." or ".." part and no backslash, so it stays in its folder. */
bool qp_is_contained_path(const char *path);
bool qp_ends_with(const char *text, const char *ending);
/* What follows the last `separator`, or all of the text. */
const char *qp_last_part(const char *text, char separator);

#endif
