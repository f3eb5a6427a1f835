/* How agentd was started: its command line, which no spec changes. */
#pragma once

#include "lib/base/base.h"

typedef struct {
    const char *spec_path, *state_dir, *listen;
    const char *front_state_dir; /* where the front door's store is; NULL keeps its tables in the journal */
    const char *record_path;     /* where model traffic is recorded */
} Launch;

/* `launch` points into `argv`. */
MUST_USE Error *launch_parse(int argc, char **argv, Launch *launch);
/* Sets the umask, the signal handlers and the use of memory of a process that serves. The flag that it
 * returns, which is for loop_run_until(), is set by SIGTERM or SIGINT. */
const bool *launch_prepare_process(void);

/* `agentd NAME ARGS…` runs a mode in place of the daemon: TABLE_ROW(agentd_modes, my_mode). */
typedef struct {
    const char *name;
    Error *(*run)(int argc, char **argv); /* argv[0] is the name */
} Mode;
DECLARE_TABLE(Mode, agentd_modes);

/* Returns the exit status. */
int agentd_main(int argc, char **argv);
