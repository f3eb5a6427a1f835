#pragma once

#include "swarmctl/runtime/runtime.h"
#include "swarmctl/swarm/pool.h"

/* Prints the logs of the agents that `args` name, or of all. `request` gives `tail`, `since_ms` and `follow`;
 * following ends when the swarm is down. `args` and `pool` are borrowed until then. */
Op *logs_print_start(const json_t *args, const Pool *pool, const Runtime *runtime, LogRequest request,
                     Then then);
