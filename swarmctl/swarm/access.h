/* Who may call whom, as parts of a spec. The caller owns each result. */
#pragma once

#include "swarmctl/swarm/pool.h"

/* Who may call `agent` and, for the entry agent, whom it forwards to: {callers, agents?}. */
json_t *access_of(const Pool *pool, const char *agent);
/* {url, token} with which `caller`, as a `kind` of caller, reaches `callee`. */
json_t *access_to(const Pool *pool, const char *kind, const char *caller, const char *callee);
/* Gives each of a spec's webhooks that has no secret one that lasts as long as the pool's seed. */
void access_add_webhook_secrets(const Pool *pool, json_t *spec);
