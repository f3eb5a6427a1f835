#pragma once

#include "swarmctl/swarm/outcome.h"

/* After `up`: warns of each journal that is damaged, or was lost since the pool `before` (or NULL).
 * `outcomes` says by agent what `up` did. */
void journals_report(const Pool *pool, const Pool *before, const Outcomes *outcomes);
