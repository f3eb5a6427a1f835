/* How a swarm's agents are doing, by the runtime's account and their own. */
#pragma once

#include "swarmctl/runtime/runtime.h"
#include "swarmctl/swarm/outcome.h"
#include "swarmctl/swarm/status.h"

/* It starts zeroed. */
typedef struct {
    LiveSwarm live;
    Statuses statuses;
    Error *fault; /* why the front door did not answer, or NULL */
} Survey;
void survey_clear(Survey *survey);
#define AUTO_SURVEY __attribute__((cleanup(survey_clear))) Survey

/* `pool` needs only `swarm`; its `url` is corrected. */
MUST_USE Error *health_survey(const Runtime *runtime, Pool *pool, bool measure, Survey *survey);
/* Gives more time to the agents that were too slow for the front door, which may only be busy. */
MUST_USE Error *health_ask_again(const Pool *pool, Statuses *statuses);
/* Replaces `*statuses`. A front door that does not answer is an error. */
MUST_USE Error *health_refresh(const Pool *pool, Statuses *statuses);
/* Refreshes them until the agents in `names` have no runs left but those that wait for a person. */
MUST_USE Error *health_wait_idle(const Pool *pool, const TextList *names, Statuses *statuses);

/* Sentences about the rules, filters and hook matchers that match no tool. The caller owns the array. */
json_t *health_guard_warnings(const Statuses *statuses);
/* A sentence if the agent is out of memory, or was killed for that in the last hour; or NULL. `live` may be
 * NULL. The caller frees it. */
MUST_USE char *health_memory_warning(const char *name, const LiveAgent *live, const AgentStatus *status);
/* Asks the agents again, and prints both kinds of warning, and the sign-ins that are needed. */
void health_warn(const Pool *pool, const LiveSwarm *live);

/* Waits until each agent in `wanted` answers and its toolsets have opened or failed, and prints its outcome.
 * If one exits first, its last log lines are printed and that is the error. */
MUST_USE Error *health_wait_ready(const Runtime *runtime, const Pool *pool, const Outcomes *wanted);
