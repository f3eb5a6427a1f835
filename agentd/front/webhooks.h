/* The front door serves every agent's webhooks, from its spec's `webhooks`. */
#pragma once

#include "agentd/front/front_door.h"

/* The route for a path that is a webhook's own endpoint, perhaps under /agents/NAME; else NULL. */
const Route *webhook_route_at(const FrontDoor *front, const char *path);
