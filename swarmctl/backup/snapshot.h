/* Keeps the main files of a running swarm's journals as they all were at one instant. */
#pragma once

#include "swarmctl/swarm/pool.h"

typedef struct Snapshot Snapshot;

/* It lasts for as long as the loop runs now and then. `pool` is borrowed until it ends. */
MUST_USE Error *snapshot_take(const Pool *pool, Snapshot **out);
/* Takes `snapshot`, which may be NULL. Fails if a file may have changed meanwhile. */
MUST_USE Error *snapshot_end(Snapshot *snapshot);
