/* The parts of the `docker` row; runtime.h says what each does. */
#pragma once

#include "swarmctl/runtime/engine/engine.h"
#include "swarmctl/runtime/runtime.h"

/* What preparing found out, for the later steps. */
typedef struct {
    char own_image[64];
    EngineFacts facts;
    bool lacks_network, lacks_agentd_volume; /* staging makes them, since only agents that start need them */
} DockerPlan;

static inline DockerPlan *docker_plan(const Plan *plan) {
    return plan->runtime_data;
}

Op *docker_swarms_start(LiveSwarms *swarms, Then then);
Op *docker_inspect_start(const char *swarm, bool measure, LiveSwarm *live, Then then);
Op *docker_prepare_start(Plan *plan, Then then);
Op *docker_stage_start(const Plan *plan, Then then);
Op *docker_agent_start(Plan *plan, Workload *workload, Then then);
Op *docker_tools_start(Plan *plan, Workload *workload, Then then);
Op *docker_remove_start(const char *swarm, const char *agent, Then then);
Op *docker_restart_start(const char *swarm, const char *agent, Then then);
Op *docker_down_start(const char *swarm, bool volumes, Then then);
Op *docker_check_start(const Plan *plan, Then then);

/* Gives the containers, volumes and networks, for one swarm or for all (NULL). */
Op *docker_survey_start(const char *swarm, Then then);
json_t *survey_containers(const json_t *survey);
/* Whether it has a container (running), volume or network of this name. */
bool survey_has(const json_t *survey, const char *name);

/* The name of the relay for a port of the host's loopback. The caller frees it. */
char *docker_relay_name(const char *swarm, int port);
/* Starts it, and fails if the server that listens there is beyond its reach. */
Op *docker_relay_start(const Plan *plan, int port, Then then);

/* Gives the bytes that a running container uses, or null. `id` is borrowed until it is done. */
Op *docker_memory_start(const char *id, int64_t pid, Then then);
