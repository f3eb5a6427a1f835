/* The tool host itself. Its one argument, which swarmctl writes, is JSON:
 *   {workspace, folders: [path], env: {name: value},
 *    guards: [{path,           must be a mount point or absent
 *              remounts?,      a restart would mount it again
 *              only_file?,     a folder of this name is harmless
 *              forbidden?,     must be absent instead, and is removed
 *              covered?, is_dir?,   hidden under a cover (lib/cover/cover.h) of this kind
 *              copy?, refreshes?}], the name of the cover, and whether we keep it in step with git
 *    links?,                   a folder: see lib/cover/link.h
 *    programs?,                its image has programs, as Tasks need
 *    local?,                   the process runtime: it runs as the daemon's own user
 *    bubblewrap?}              see confine.h */
#pragma once

#include "lib/base/base.h"

/* Where a tool host finds its door: the daemon's connection, or a socket that listens for such. */
enum { DOOR_FD = 3 };

/* `args` is NULL-terminated. The daemon reads them too. */
MUST_USE Error *server_configure(char **args);
/* Borrowed; NULL without a tool host. */
const json_t *server_config(void);
/* Serves until the daemon goes. Exits with EX_TEMPFAIL to be started again. */
_Noreturn void server_run(void);
