#pragma once

#include "swarmctl/swarm/pool.h"

/* Sees a swarm whose agents have stopped, while its state is still there. */
typedef Error *BeforeDelete(const Pool *pool, const void *user);
/* Like swarm_down() with `volumes`, but nothing is deleted if `before` fails. */
MUST_USE Error *swarm_delete(const Pool *pool, BeforeDelete *before, const void *user);
