/* The tool host itself: the mode `agentd tool-host`, whose loop takes calls from the daemon. config.h has its
 * settings. It exits with EX_TEMPFAIL to be started again. */
#pragma once

/* Where a tool host has the socket on which it listens. */
enum { CONTROL_FD = 3 };
