/* Notices when a protected path in a mounted folder loses the mount that hid it or made it read-only, as it
 * does when an editor saves it by rename. `guards` is as in server.h, and is kept. */
#pragma once

#include "lib/base/base.h"

/* Calls `changed` whenever something appears beside a guarded path. */
void guards_watch(const json_t *guards, Callback *changed);
/* Removes what is forbidden, and gives a guard that no longer holds, or NULL. Borrowed. */
const json_t *guards_check(const json_t *guards);
