/* An agent's log, from the engine. */
#pragma once

#include "swarmctl/runtime/runtime.h"

/* Gives the containers or services that labels_filter() would match. */
typedef Op *LogSourceList(const char *swarm, const char *agent, const char *role, Then then);
/* Reads the first one that `list` gives. `kind` is "containers" or "services", as in the engine's paths. */
Op *engine_logs_start(const LogRequest *request, const char *kind, LogSourceList *list, Then then);
