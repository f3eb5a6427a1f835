/* The volumes of an agent's containers. */
#pragma once

#include "swarmctl/runtime/engine/container.h"

/* Mounts the volumes of `agent`'s daemon, or of its sidecar with this id. */
void volumes_mount(json_t *container, const json_t *plan, const char *agent, const char *sidecar);

/* The engine reads and writes a volume through a container that has it mounted, and that need never run. This
 * is such a holder, with no volumes yet; they go below DATA_DIR. `agent` may be NULL. The caller owns it. */
json_t *volumes_holder_new(const json_t *plan, const char *agent, const char *image);
/* Creates those of the agents that are keys of `agents`, with their owners and specs. */
Op *volumes_fill_start(const json_t *plan, const json_t *agents, Then then);
