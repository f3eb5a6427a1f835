/* The parts of the `docker` row; runtime.h says what each does.
 *
 * Preparing adds to the plan
 *   docker: {image, facts}                our own image, and engine_facts_start()'s result
 * and to each shape and sidecar
 *   root: {image, host, program_volume}   what its container starts from, and whether the host's programs and
 *                                         agentd are mounted over that */
#pragma once

#include "swarmctl/runtime/runtime.h"

Op *docker_swarms_start(Then then);
Op *docker_inspect_start(const char *swarm, bool measure, Then then);
Op *docker_prepare_start(json_t *plan, Then then);
Op *docker_stage_start(const json_t *plan, const json_t *agents, Then then);
Op *docker_agent_start(const json_t *plan, const char *agent, Then then);
Op *docker_remove_start(const char *swarm, const char *agent, Then then);
Op *docker_restart_start(const char *swarm, const char *agent, Then then);
Op *docker_down_start(const char *swarm, bool volumes, Then then);
Op *docker_logs_start(const LogRequest *request, Then then);
Op *docker_check_start(const json_t *plan, Then then);

/* The log of the one of the engine's `kind`, "containers" or "services", that `list` gives. */
typedef Op *LogSourceList(const char *swarm, const char *agent, const char *role, Then then);
Op *docker_logs_of_start(const LogRequest *request, const char *kind, LogSourceList *list, Then then);

/* Gives the containers, volumes and networks, for one swarm or for all (NULL). */
Op *docker_survey_start(const char *swarm, Then then);
json_t *survey_containers(const json_t *survey);
/* Whether it has a container (running), volume or network of this name. */
bool survey_has(const json_t *survey, const char *name);

/* The name of the relay for a port of the host's loopback. The caller frees it. */
char *docker_relay_name(const char *swarm, int port);
/* Starts it, and fails if the server that listens there is beyond its reach. */
Op *docker_relay_start(const json_t *plan, int port, Then then);

/* Gives the bytes that a running container uses, or null. */
Op *docker_memory_start(const char *id, int64_t pid, Then then);
