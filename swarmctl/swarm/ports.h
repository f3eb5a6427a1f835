/* The agents' `ports`, on this machine's loopback. */
#pragma once

#include "swarmctl/runtime/live.h"
#include "swarmctl/runtime/plan.h"
#include "swarmctl/swarm/pool.h"

/* ERR_CONFLICT if another program has one that a daemon is to listen on. `current` describes `live`. */
MUST_USE Error *ports_check_free(const Plan *plan, const Pool *current, const LiveSwarm *live);
