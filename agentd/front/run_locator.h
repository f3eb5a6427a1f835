/* At the front door, a request about a run reaches whichever agent has it. */
#pragma once

#include "agentd/api/route.h"

/* Forwards to the agent that has the request's run; fails with `not_found`, which is taken, if none has. */
Op *run_locator_forward_start(Request *request, Error *not_found, Then then);
