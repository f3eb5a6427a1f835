/* The options of `up` that last, across a backup and a restore. No other option travels, and nor does trust.
 */
#pragma once

#include "lib/base/base.h"

/* Those of a pool, with the port that it really has. The caller owns the object. */
json_t *backup_options(const json_t *pool);
/* Gives `pool` those that it lacks: from the pool that it replaces, or if that is NULL from the backup. */
void restore_options(json_t *pool, const json_t *replaced, const json_t *manifest);
