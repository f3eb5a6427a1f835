/* How agentd is started in a container, on one host or in a cluster. The caller owns each array. */
#pragma once

#include "swarmctl/runtime/plan.h"

/* Through its own loader, agentd needs nothing of the image. */
json_t *command_entrypoint(void);
/* Its arguments. */
json_t *command_of_daemon(const Workload *workload, const char *spec_path);
/* `user` is the "UID:GID" to become, or NULL for a container that starts as that. */
json_t *command_of_tool_host(const Component *host, const char *user);
/* Sets its `socket` and `config`, once its `tools` are final. */
void command_complete_tool_host(Component *host);
/* "NAME=URL" for each of the spec's peers in the swarm. */
json_t *command_peer_variables(const Spec *spec);
