/* Notices when a protected path in a mounted folder loses the mount that hid it or made it read-only, as it
 * does when an editor saves it by rename. */
#pragma once

#include "agentd/toolhost/config.h"

/* Calls `changed` whenever something appears or goes beside a protected path. */
void protected_paths_watch(Callback *changed);
/* Opens the folder of links that a container's covers are mounted through (lib/cover/link.h). */
MUST_USE Error *protected_paths_open_links(const char *folder);
/* Has the container's next start cover what exists now, or with `stopping` nothing, since nobody will see
 * what is deleted meanwhile. Gives whether that adds a cover. */
bool protected_paths_set_links(bool stopping);
/* Removes what is forbidden, protects again what it can, and gives a path that is no longer protected, or
 * NULL. */
const ProtectedPath *protected_paths_check(void);
