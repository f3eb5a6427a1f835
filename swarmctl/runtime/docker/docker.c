/* The default runtime: a container for each daemon and tool host, with the daemons on a bridge network of the
 * swarm's own. */
#include "swarmctl/runtime/docker/docker.h"

#include "swarmctl/runtime/engine/container.h"
#include "swarmctl/runtime/engine/logs.h"
#include "swarmctl/runtime/storage.h"

static Op *logs_start(const LogRequest *request, Then then) {
    return engine_logs_start(request, "containers", containers_list_start, then);
}

static const Runtime docker_runtime = {
    .name = "docker",
    .swarms_start = docker_swarms_start,
    .inspect_start = docker_inspect_start,
    .prepare_start = docker_prepare_start,
    .stage_start = docker_stage_start,
    .start_start = docker_agent_start,
    .replace_tools_start = docker_tools_start,
    .remove_start = docker_remove_start,
    .restart_start = docker_restart_start,
    .down_start = docker_down_start,
    .logs_start = logs_start,
    .check_start = docker_check_start,
    .storage = &docker_storage,
};
TABLE_ROW(runtimes, docker_runtime);
