/* Models that were chosen in the dashboard. The agents keep them; `up` says so, or takes them back. */
#pragma once

#include "swarmctl/swarm/pool.h"

/* Reports each choice of the swarm that is now up. It takes back all of them with `reset`, and otherwise
 * those of the agents that `overrides`, a list of "[AGENT=]PROVIDER/MODEL", give a model. */
MUST_USE Error *chosen_models_review(const Pool *pool, bool reset, const TextList *overrides);
