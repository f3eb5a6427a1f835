/* The audit trail: who did what, and when. Each agent keeps its part in its journal, and the front door joins
 * them. Run starts are not written here, but read from the runs. */
#pragma once

#include "lib/base/base.h"

/* `who` is a caller's name, `action` such as "task.start"; `agent`, `target` and `detail`, which is taken,
 * may be NULL. It is on disk no later than anything written after it. */
void audit_note(const char *who, const char *action, const char *agent, const char *target, json_t *detail);
/* Refusals of the same `who` (NULL: an unknown token), `agent` and `target` share an entry for a minute, so
 * the last two must come from a bounded set. */
void audit_refusal(const char *who, const char *agent, const char *target, const char *why);
/* Writes the counts of refusals that are held, and stops the timer. */
void audit_flush(void);

typedef struct {
    const char *who, *action, *agent, *before; /* NULL for any */
    int64_t limit;
} AuditFilter;
/* Gives this agent's entries, newest first. */
Op *audit_list_start(const AuditFilter *filter, Then then);
/* Removes the entries from before that time. */
void audit_erase(int64_t before_ms);
