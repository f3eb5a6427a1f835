/* The audit trail: who did what, and when. Each process writes its own part to its store, and GET /audit at
 * the front door joins them. Run starts are not added here: the store lists them from the runs. */
#pragma once

#include "agentd/run/agent.h"
#include "agentd/store/audit.h"

typedef struct AuditTrail AuditTrail;

/* `agent`, whose metrics count the refusals, may be NULL. Both must outlive the trail. */
AuditTrail *audit_trail_new(Store *store, Agent *agent);
/* Saves the counts that it holds, so the store must still be open. Accepts NULL. */
void audit_trail_free(AuditTrail *trail);

/* `who` is a caller's name, `action` such as "task.start"; `agent`, `target` and `detail`, which is taken,
 * may be NULL. It is on disk no later than anything written after it. */
void audit_add(AuditTrail *trail, const char *who, const char *action, const char *agent, const char *target,
               json_t *detail);
/* Refusals of the same `who` (NULL: an unknown token), `agent` and `target` share an entry for a minute, so
 * the last two must come from a bounded set. */
void audit_add_refusal(AuditTrail *trail, const char *who, const char *agent, const char *target,
                       const char *why);

/* Gives this process's entries as GET /audit shows them, newest first. */
Op *audit_list_start(AuditTrail *trail, const AuditQuery *query, Then then);
/* Before entries are erased: later refusals get entries of their own, rather than add to the counts of those.
 */
void audit_end_counting(AuditTrail *trail);
