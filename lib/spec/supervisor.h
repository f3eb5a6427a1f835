/* The folder of one agent in the process runtime: what swarmctl and `agentd supervise` agree on.
 *
 * The supervisor starts there, with the agent's listening socket as descriptor 3. It closes its stdout and
 * stderr once the status file is current; anything written to them before says why it could not start.
 * SIGTERM stops it and its programs, and SIGHUP restarts the programs. SIGUSR1 restarts only the
 * tool hosts, as the launch file has them now. */
#pragma once

/* {programs: [[argument]], …}: agentd command lines, the daemon's first and then its tool hosts'. */
#define SUPERVISOR_LAUNCH "launch.json"
/* {pid?, started_ms, restarts, exit_status?, out_of_memory_ms?} of the daemon, {tools_exit_status?} of a tool
 * host that cannot start, and {tools_restarts}, which counts the SIGUSR1s that have been carried out. The
 * supervisor holds a POSIX lock on this file for as long as it lives, so the lock, unlike a saved pid, always
 * names the right process.
 */
#define SUPERVISOR_STATUS "status.json"
#define SUPERVISOR_LOG "log"
#define SUPERVISOR_OLD_LOG "log.1"

enum { SUPERVISOR_LISTENER = 3, SUPERVISOR_GRACE_MS = 3000, SUPERVISOR_LOG_BYTES = 5 << 20 };
