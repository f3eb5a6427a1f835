/* Makes a file read-only again while tools run on, after the user has saved it by rename.
 *
 * Only a tool host in bubblewrap can: it has CAP_SYS_ADMIN within the sandbox's own user namespace, which its
 * children give up. The sandbox's mounts are locked, so that lets it add mounts, and remove none. */
#pragma once

#include <stdbool.h>

/* Moves this process to a mount namespace that it may change, if it can. Call it before any tool starts. */
void remount_prepare(void);
/* False unless `path` is a regular file, and now read-only. It needs Linux 5.12. */
bool remount_read_only(const char *path);
