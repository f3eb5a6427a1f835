/* The volumes of an agent's containers. */
#pragma once

#include "swarmctl/runtime/engine/container.h"

/* Mounts those of one of the workload's components. */
void volumes_mount(json_t *container, const Plan *plan, const Workload *workload, const Component *component);

/* The engine reads and writes a volume through a container that has it mounted, and that need never run. This
 * is one, with no volumes yet; they go below DATA_DIR. `agent` may be NULL. The caller owns it. */
json_t *volumes_staging_container(Identity identity, const char *agent, const char *image);
/* Creates those of the workloads that will start, with their owners and specs. */
Op *volumes_fill_start(const Plan *plan, Then then);
