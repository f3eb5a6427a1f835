/* Starts a tool host of the process runtime: a fresh agentd with an empty environment, inside bubblewrap if
 * its config has
 *   bubblewrap: {program, empty_file, covers: a folder,
 *                mounts: [{source, target, read_only?, optional?, mask?, only_file?, cover?, refreshes?}]}
 * A mask puts its `cover`, a name in `covers`, or else something empty over `target`, if `source` exists.
 * That is judged at each start, so a new env file is hidden too, and a deleted one stays gone.
 */
#pragma once

#include <sys/types.h>

#include "lib/base/base.h"

/* `door` becomes its DOOR_FD. */
MUST_USE Error *confine_spawn(const json_t *config, int door, pid_t *pid);
/* In place of this process, which has its DOOR_FD already. */
MUST_USE Error *confine_exec(const json_t *config);
/* The sandbox shares the host's network, and with it the sockets that have no file, such as a display
 * server's. Kernels from 6.12 can shut those off. */
void confine_abstract_sockets(void);
