/* Starts a tool host of the process runtime: a fresh agentd with an empty environment, inside bubblewrap if
 * its settings (config.h) ask for that. */
#pragma once

#include "lib/base/base.h"

/* In place of this process, which has its CONTROL_FD already. */
MUST_USE Error *confine_exec(void);
/* A sandbox that shares the host's network also shares the sockets that have no file, such as a display
 * server's. Kernels from 6.12 can shut those off. */
void confine_abstract_sockets(void);
