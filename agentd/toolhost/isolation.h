/* The tool host's life as the daemon sees it: starting it, replacing it and stopping it. */
#pragma once

#include "agentd/launch/launch.h"

/* The daemon's first act, before the loop, any thread or the spec: starts the tool host as the tool user, if
 * there is to be one, then drops to the daemon's own user. Opens `launch->record_path`, if any, for appending
 * as the tool user, so that the file stays theirs; `*record_fd` is -1 without one. */
MUST_USE Error *isolation_start(const Launch *launch, int *record_fd);
/* Ends the tool host and every program under it, in well under a second. */
Op *isolation_stop_start(Then then);

/* The control socket of the agent's tool host, or -1 without one. It changes when the tool host is replaced.
 */
int isolation_control_socket(void);
