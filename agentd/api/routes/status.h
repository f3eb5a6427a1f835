#pragma once

#include "agentd/api/route.h"

/* Gives this agent's GET /status. With `?wait=1` in the request, only once its toolsets have opened or
 * failed. */
Op *status_start(Request *request, Then then);
