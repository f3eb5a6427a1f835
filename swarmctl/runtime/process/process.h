/* Private to the process runtime. An agent's folder is AGENTFILE_HOME/process/SWARM/agents/AGENT, laid out as
 * lib/spec/supervisor.h says. Its launch file also holds {name, url, shape_hash, entry, env}. */
#pragma once

#include "swarmctl/runtime/runtime.h"

#define SPEC_FILE "spec.json"
#define STATE_DIR "state"
#define TOOLS_DIR "tools"

/* The caller frees the path. */
MUST_USE char *process_agent_dir(const char *swarm, const char *agent);

/* Of the front door's store. The caller frees the path. */
MUST_USE char *process_front_dir(const char *swarm);

/* Notes whose the swarm of a plan or pool is, unless that is known. */
MUST_USE Error *process_record_owner(const json_t *plan);

/* Adds `programs` to the shape of a plan's `agent`, so that whatever changes them replaces it, and sets its
 * `sidecar_sockets`. `dir` is its folder. */
MUST_USE Error *process_add_programs(const json_t *plan, const char *dir, json_t *agent);
Op *process_check_start(const json_t *plan, Then then);

/* The agent as Runtime.inspect_start gives it, or NULL if its folder has no launch file. The caller owns it.
 * It also has the launch file's `name`, `url` and `entry`. */
json_t *process_inspect(const char *dir, bool measure);
/* Starts the supervisor of the launch file in `dir`. Takes `listener`. */
Op *process_spawn_start(const char *dir, int listener, Then then);
/* Done once the supervisor, if there is one, has gone. */
Op *process_stop_start(const char *dir, Then then);
/* Done once another daemon has been started. */
Op *process_restart_start(const char *dir, Then then);

Op *process_logs_start(const LogRequest *request, Then then);
