/* From a request to its route: who is calling, and whether they may. */
#pragma once

#include "agentd/api/route.h"

/* Takes the listening socket. */
MUST_USE Error *router_serve(int fd);

/* Whether this agent is the front door. */
bool router_is_front(void);
