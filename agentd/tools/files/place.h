/* Where the file tools may go: the workspace and the declared volumes. Runs inside the tool host. */
#pragma once

#include "lib/base/base.h"

/* The real path that `path` stands for, with links followed; its last parts need not exist yet. The caller
 * frees it. Refuses one that leads elsewhere, except to a saved result if it is not `writing`. */
MUST_USE Error *place_find(const char *path, bool writing, char **real);
/* The real path of the workspace or volume that holds `real`, or NULL. The caller frees it. */
MUST_USE char *place_root(const char *real);
/* Opens a regular file to read. `path` is for messages. */
MUST_USE Error *place_open(const char *real, const char *path, int *fd);
/* ERR_INVALID unless a file that starts with these bytes is text that the tools can read. */
MUST_USE Error *place_check_text(const char *path, const char *start, size_t length);

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
