/* Keeps the front door's store with whichever agent is the first. */
#pragma once

#include "swarmctl/runtime/runtime.h"
#include "swarmctl/swarm/pool.h"

/* To be called once the `former` entry agent (NULL if none is known) has stopped, and before that of `pool`
 * starts. Brings the store to where that one will run. If there is no store yet and the two differ, gives the
 * new one a copy of the former one's journal to import from. */
MUST_USE Error *front_store_hand_over(const Runtime *runtime, const char *former, const Pool *pool,
                                      const Plan *plan);
