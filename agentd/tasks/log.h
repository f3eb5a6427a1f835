/* A Task run's log, in the journal of the agent that does the work. It never holds a secret. */
#pragma once

#include "agentd/run/agent.h"
#include "agentd/store/store.h"

PRINTF(3) void task_log_line(Store *store, const char *id, const char *format, ...);
/* Gives {text}: the log from that byte on. */
Op *task_log_read_start(Store *store, const char *id, int64_t from, Then then);

/* Runs a command in the run's folder, and logs its output. Fails unless it exits with status 0. */
Op *task_log_command_start(Agent *agent, const char *id, const char *command, Then then);
