/* The options of `up` that last, across a backup and a restore. No other option travels, and nor does trust.
 */
#pragma once

#include "swarmctl/backup/manifest.h"
#include "swarmctl/swarm/pool.h"

/* Those of a pool, with the port that it really has. The caller owns the object. */
json_t *backup_options(const Pool *pool);
/* Gives `pool` those that it lacks: from the pool that it replaces, or if that is NULL from the backup. */
void restore_options(Pool *pool, const Pool *replaced, const Manifest *manifest);
