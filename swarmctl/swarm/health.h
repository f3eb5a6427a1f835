/* How a swarm's agents are doing, by the runtime's account and their own. */
#pragma once

#include "swarmctl/runtime/runtime.h"

/* Gives each agent that the front door knows, by name, as GET /agents does. `*fault` (which may be NULL) is
 * {code, message} if the front door did not answer. The caller owns both. */
MUST_USE Error *health_statuses(const json_t *pool, json_t **statuses, json_t **fault);
/* Whether the agent itself gave this status. */
bool health_answered(const json_t *status);
/* Those, and beside them the runtime's inspect_start(). `pool` needs only `swarm`; its `url` is corrected. */
MUST_USE Error *health_survey(const Runtime *runtime, json_t *pool, bool measure, json_t **live,
                              json_t **statuses, json_t **fault);

/* Waits until each agent in `wanted` answers and its toolsets have opened or failed, and says so with the
 * word that `wanted` maps it to. If one exits first, its last log lines are printed and that is the error. */
MUST_USE Error *health_wait_ready(const Runtime *runtime, const json_t *pool, const json_t *wanted);
