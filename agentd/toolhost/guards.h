/* Notices when a protected path in a mounted folder loses the mount that hid it or made it read-only, as it
 * does when an editor saves it by rename. `guards` is as in server.h, and is kept. */
#pragma once

#include "lib/base/base.h"

/* Calls `changed` whenever something appears or goes beside a guarded path. */
void guards_watch(const json_t *guards, Callback *changed);
/* Opens the folder of links that a container's covers are mounted through (lib/cover/link.h). */
MUST_USE Error *guards_open_links(const char *folder);
/* Has the container's next start cover what exists now, or with `stopping` nothing, since nobody will see
 * what is deleted meanwhile. Gives whether that adds a cover. */
bool guards_set_links(const json_t *guards, bool stopping);
/* Removes what is forbidden, and gives a guard that no longer holds, or NULL. Borrowed. */
const json_t *guards_check(const json_t *guards);
