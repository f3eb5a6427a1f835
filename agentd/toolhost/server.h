/* The tool host itself: the loop that takes calls from the daemon. config.h has its settings. */
#pragma once

#include "lib/base/base.h"

/* Where a tool host finds its control socket: the daemon's connection, or in a sidecar a socket that listens.
 */
enum { CONTROL_FD = 3 };

/* Serves until the daemon goes. Exits with EX_TEMPFAIL to be started again. */
_Noreturn void server_run(void);
