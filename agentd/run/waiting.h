/* What holds up a run that keeps the status `running`. It is shown as `waiting_for` in the run object, in
 * those of the runs above it and in GET /status, and listeners get a `waiting` event. */
#pragma once

#include "agentd/model/patience.h"
#include "agentd/run/run.h"

typedef enum { WAIT_PROVIDER, WAIT_RATE_LIMIT, WAIT_MEMORY, WAIT_REASON_COUNT } WaitReason;

/* Says that the run waits, or with a NULL `message` that it no longer does. The message completes "waiting
 * for …". Each change is a record, so leave out figures that move; saying the same again costs nothing. A
 * stop or a restart ends every wait. */
void waiting_set(Run *run, WaitReason reason, const char *message);
/* For a model call that the run makes, or that it depends on: its waits become the run's. */
Patience waiting_patience(const Run *run);
/* For the error of a deadline: adds what the run, or one below it, is waiting for. Takes `err`. */
MUST_USE Error *waiting_explain(const Run *run, Error *err);
/* For run_advance(): ends the waits of a run that is stopping, and those from before a restart. */
void waiting_advance(Run *run);
/* [{reason, message, runs, since}] for the agent's own live runs, with one item for all that wait for the
 * same thing. The caller owns it. */
json_t *waiting_summary(const Agent *agent);
