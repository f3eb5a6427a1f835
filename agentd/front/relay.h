/* The front door passes a user's request on to another agent, and its reply back as it comes. */
#pragma once

#include "agentd/api/route.h"

Op *relay_start(Request *request, const char *agent, Then then);
