/* How a swarm's agents are doing, by the runtime's account and their own. */
#pragma once

#include "swarmctl/runtime/runtime.h"

/* `statuses` maps each agent that the front door knows to its entry in GET /agents. */

/* Whether the agent itself gave this status. */
bool health_answered(const json_t *status);
/* The runtime's inspect_start() and the statuses. `*fault` is NULL, or {code, message} if the front door did
 * not answer. `pool` needs only `swarm`; its `url` is corrected. The caller owns the results. */
MUST_USE Error *health_survey(const Runtime *runtime, json_t *pool, bool measure, json_t **live,
                              json_t **statuses, json_t **fault);
/* Gives more time to the agents that were too slow for the front door: busy is not dead. */
MUST_USE Error *health_ask_again(const json_t *pool, json_t *statuses);
/* Replaces `*statuses`. A front door that does not answer is an error. */
MUST_USE Error *health_refresh(const json_t *pool, json_t **statuses);
/* Refreshes them until the agents in `names` have no runs left but those that wait for a person. */
MUST_USE Error *health_wait_idle(const json_t *pool, const json_t *names, json_t **statuses);

/* Sentences about the rules, filters and hook matchers that match no tool. The caller owns the array. */
json_t *health_guard_warnings(const json_t *statuses);
/* Asks for those, and prints them. */
void health_warn_of_guards(const json_t *pool);

/* Waits until each agent in `wanted` answers and its toolsets have opened or failed, and says so with the
 * word that `wanted` maps it to. If one exits first, its last log lines are printed and that is the error. */
MUST_USE Error *health_wait_ready(const Runtime *runtime, const json_t *pool, const json_t *wanted);
