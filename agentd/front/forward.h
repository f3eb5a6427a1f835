/* The front door passes a person's request on to an agent, and its reply back as it comes. */
#pragma once

#include "agentd/api/route.h"

Op *forward_start(Request *request, const char *agent, Then then);
