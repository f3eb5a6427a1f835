/* Private to the process runtime. An agent's folder is AGENTFILE_HOME/process/SWARM/agents/AGENT, laid out as
 * lib/spec/supervisor.h says. Its launch file also holds what is in `Launch`, and the shape hashes. */
#pragma once

#include "swarmctl/runtime/runtime.h"
#include "swarmctl/runtime/storage.h"

#define SPEC_FILE "spec.json"
#define STATE_DIR "state"
#define TOOLS_DIR "tools"

/* The caller frees the path. */
MUST_USE char *process_agent_dir(const char *swarm, const char *agent);

/* Of the front door's store. The caller frees the path. */
MUST_USE char *process_front_dir(const char *swarm);
/* The same from an agent's folder, for the launch file: that is JSON, and AGENTFILE_HOME need not be UTF-8.
 */
#define FRONT_DIR_FROM_AGENT "../../" PART_FRONT

/* Notes whose the swarm is, unless that is known. */
MUST_USE Error *process_record_owner(Identity identity);

/* Sets the workload's `command`, and its tool hosts' sockets and settings. `dir` is its folder. */
MUST_USE Error *process_add_programs(const Plan *plan, const char *dir, Workload *workload);
/* For the launch file. The caller owns the array. */
json_t *process_programs(const Workload *workload);
Op *process_check_start(const Plan *plan, Then then);

/* What it takes to start an agent's supervisor again. */
typedef struct {
    char *name, *url, *host;
    TextMap env;
} Launch;
extern const RowTable launch_table;

/* Appends the agent in `dir` to `live`, unless that folder has no launch file. */
void process_inspect(const char *dir, bool measure, LiveSwarm *live);
/* Starts the supervisor of the launch file in `dir`. Takes `listener`. */
Op *process_spawn_start(const char *dir, int listener, Then then);
/* Done once the supervisor, if there is one, has gone. */
Op *process_stop_start(const char *dir, Then then);
/* Done once another daemon has been started. */
Op *process_restart_start(const char *dir, Then then);
/* Done once the tool hosts have ended, and those of the launch file are due. */
Op *process_restart_tools_start(const char *dir, Then then);

Op *process_logs_start(const LogRequest *request, Then then);
