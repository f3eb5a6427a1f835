/* How agentd is started in a container, on one host or in a cluster. The caller owns each array. */
#pragma once

#include "swarmctl/runtime/plan.h"

/* Through its own loader, agentd needs nothing of the image. */
json_t *command_entrypoint(void);
/* Its arguments. `tool_user` is "UID:GID". */
json_t *command_of_daemon(const Workload *workload, const char *spec_path, const char *tool_user);
json_t *command_of_sidecar(const Component *sidecar, const char *tool_user);
/* "NAME=URL" for each of the spec's peers in the swarm. */
json_t *command_peer_variables(const Spec *spec);
