/* Where the file tools may go: the workspace and the declared volumes. Runs inside the tool host. */
#pragma once

#include "lib/base/base.h"

/* From the daemon: calls a method that works on files, under a time limit. */
Op *place_call_start(const char *method, const json_t *params, Then then);

/* The real path that `path` stands for, with links followed; its last parts need not exist yet. The caller
 * frees it. Refuses one that leads elsewhere, except to a saved result if it is not `writing`. */
MUST_USE Error *place_find(const char *path, bool writing, char **real);
/* The real path of the workspace or volume that holds `real`, or NULL. The caller frees it. */
MUST_USE char *place_root(const char *real);
/* Opens a regular file to read. `path` is for messages. */
MUST_USE Error *place_open(const char *real, const char *path, int *fd);
enum { PROBE_BYTES = 8192 };
/* ERR_INVALID unless a file that starts with these bytes is text that the tools can read. */
MUST_USE Error *place_check_text(const char *path, const char *start, size_t length);
/* All of a regular file, of at most `limit` bytes; the second refuses what is not text. */
MUST_USE Error *place_read(const char *real, const char *path, size_t limit, Buf *content);
MUST_USE Error *place_read_text(const char *real, const char *path, size_t limit, Buf *content);

/* Edits from other runs and agents take turns until the descriptor is closed. The file's folder is locked,
 * because a write replaces the file. Where the file system has no locks, writes are still atomic. */
int place_lock(const char *real);
/* Atomic. An existing file must be writable, and keeps its mode. */
MUST_USE Error *place_write(const char *real, const char *path, const char *data, size_t length);

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
