/* Runs that start by the clock: the spec's `schedules`, and those that a model makes with `scheduler`.
 *
 * A schedule is {id, message, cron?, first?, timezone?, owner?}: it ticks at `first`, in Unix seconds, and
 * from then on by `cron`. One with an `owner` was made by a model, for that caller; if that is an account, it
 * has the `top_agent` that they used. */
#pragma once

#include "lib/base/base.h"

/* Takes up the schedules of the spec in force. Call it once runs have been resumed, and for each new spec. */
void schedules_follow_spec(void);
void schedules_stop(void);

/* Done once the schedules have been read from the journal, which the rest of these need. */
Op *schedules_ready_start(Then then);
/* [{id, message, cron?, timezone, owner?, next}]: those of `owner`, or all for NULL. The caller owns it. */
json_t *schedules_list(const char *owner);
/* Takes `schedule`. */
void schedules_add(json_t *schedule);
/* `owner` is NULL for an administrator. */
MUST_USE Error *schedules_cancel(const char *id, const char *owner);
