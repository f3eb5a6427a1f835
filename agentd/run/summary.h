/* A run's summary is its first record, its `ended` record, and a little JSON for what those two lack. It is
 * all that is read of a run that has no work left, unless its events are wanted. */
#pragma once

#include "agentd/run/state.h"
#include "agentd/store/run_reads.h"

/* That JSON, or NULL if the two records say it all, as they do for most runs. The caller owns it. */
json_t *summary_later(const RunState *state);
/* Fills a new state with what the summary tells: enough for the run object, an A2A task, and events_visit().
 * Fails if the run's first record is damaged. */
MUST_USE Error *summary_apply(RunState *state, const RunSummary *summary);
