/* One budget for a whole tree. Usage flows up with the events. A child that is the only branch at work is
 * given all that is left; one that shares it asks its parent before it spends again, and so on up to the top.
 */
#pragma once

#include "agentd/run/agent.h"
#include "agentd/run/run.h"

/* A new run's limits: the tighter of the agent's `own` and those `given` by its caller. The caller owns them.
 */
json_t *budget_limits_for(const json_t *own, const json_t *given);

/* Whether the run knows what is left, as of its record at `place` or later. If not, it asks and is told. */
bool budget_is_known(Run *run, size_t place);
/* It has asked, and waits to be told. */
bool budget_is_awaited(const Run *run);
/* The parent's answer: {place, max_tokens?, max_cost?}. */
void budget_grant(Run *run, const json_t *grant);
/* {max_tokens?, max_cost?}: what is left, which may be nothing. The caller owns it. */
json_t *budget_left(const Run *run);

/* The limit that forbids spending more, or NULL. The day's is the one in force now. */
MUST_USE Error *budget_check(const Run *run);
/* Notes one of the run's own model calls, after its record. */
void budget_count(Run *run, const json_t *usage);
/* The same two for the day's limit alone, for what is spent outside any run. */
MUST_USE Error *budget_check_day(const Agent *agent);
void budget_spend(Agent *agent, double usd);
void budget_set_spent_today(Agent *agent, double usd);

/* Old */
static inline Error *budget_check_day_old(const json_t *settings) {
    return budget_check_day(agent_temporary());
}
static inline void budget_spend_old(double usd) {
    budget_spend(agent_temporary(), usd);
}
#define budget_check_day(a) AGENT_OR_OLD(a, budget_check_day)(a)
#define budget_spend(a, ...) AGENT_OR_OLD(a, budget_spend)(a, ##__VA_ARGS__)
