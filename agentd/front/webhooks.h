/* The front door serves every agent's webhooks: the spec's `webhooks`, each {agent, endpoint, secret,
 * message?}. */
#pragma once

#include "agentd/api/route.h"

/* The route for a path that is a webhook's own endpoint, perhaps under /agents/NAME; else NULL. */
const Route *webhook_route_at(const char *path);
/* A path that no other route can take from it. The caller frees it. */
MUST_USE char *webhook_path(const json_t *webhook);
