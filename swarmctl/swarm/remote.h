/* A swarm as one of its users reaches it: with AGENTFILE_TOKEN, at AGENTFILE_URL or on this machine. */
#pragma once

#include "swarmctl/swarm/pool.h"

bool remote_is_given(void);
/* Gives a pool with only `swarm`, `url`, `token`, `entry`, `tls` and the names of the user's agents. The
 * caller owns it. */
MUST_USE Error *remote_find(const json_t *args, Pool **pool);
