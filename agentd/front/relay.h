/* The front door passes a user's request on to another agent, and its reply back as it comes. */
#pragma once

#include "agentd/api/route.h"

/* Relays to the request's `other_agent`. */
Op *relay_start(Request *request, Then then);
/* Relays to the agent that has the request's run; fails with `not_found`, which is taken, if none has. */
Op *relay_to_holder_start(Request *request, Error *not_found, Then then);
