/* Blocking file helpers, for swarmctl, the tool host and start-up. */
#pragma once

#include <sys/types.h>

#include "lib/base/buf.h"
#include "lib/base/error.h"

/* Appends to `out`. ERR_TOO_LARGE past `limit` bytes; `name` is for messages. */
MUST_USE Error *fd_read_all(int fd, const char *name, size_t limit, Buf *out);
MUST_USE Error *fd_write_all(int fd, const char *name, const void *data, size_t length);
MUST_USE Error *file_read(const char *path, size_t limit, Buf *out);
MUST_USE Error *file_read_json(const char *path, json_t **out);
/* Atomic and synced: readers see the old content or the new. */
MUST_USE Error *file_write(const char *path, const void *data, size_t length, mode_t mode);
MUST_USE Error *file_write_json(const char *path, const json_t *value, mode_t mode);
/* An empty file in `dir` (NULL: TMPDIR) that has no name, and so leaves nothing behind. */
MUST_USE Error *file_scratch(const char *dir, int *fd);
/* With any missing parents. */
MUST_USE Error *dir_create(const char *path, mode_t mode);
/* Follows no links; a missing path is fine. */
MUST_USE Error *dir_remove(const char *path);

/* The caller frees these. An absolute `path` ignores `base`. */
MUST_USE char *path_join(const char *base, const char *path);
MUST_USE char *path_parent(const char *path);
/* With HOME for a first part that is "~", as in a shell. */
MUST_USE char *path_expand_home(const char *path);
/* Whether `path` is `dir` or below it, by their text alone. */
bool path_is_within(const char *path, const char *dir);
