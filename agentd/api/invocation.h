/* The one way that a request starts a run, whichever door it came through. */
#pragma once

#include "agentd/api/route.h"
#include "agentd/run/run.h"

/* `body` is as for POST /invoke. Sets `*out`, which the caller releases, to the new run, or to the one that
 * the idempotency `key` (or NULL) started before. */
Op *invocation_start(Request *request, const json_t *body, const char *key, Run **out, Then then);
