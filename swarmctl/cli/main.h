#pragma once

/* Returns the exit status. SIGINT, SIGTERM and SIGHUP cancel the Op being awaited with ERR_INTERRUPTED; they
 * are blocked meanwhile, so unblock them in a child process, or to read from the terminal. */
int swarmctl_main(int argc, char **argv);
