/* The spec that the daemon runs, from its file and from PUT or PATCH /spec. */
#pragma once

#include "agentd/api/route.h"

/* Gives it to the router's agent, with the chosen model laid over it, and to its front door. */
void spec_put_in_force(Router *router, const Spec *spec);
