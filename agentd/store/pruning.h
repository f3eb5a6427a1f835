/* Removing old runs from this agent's journal. A trace id starts with its time, so "begun before" is a
 * comparison of ids; `before_ms` is Unix time. */
#pragma once

#include "agentd/store/store.h"

/* Gives the root trace ids of the trees begun before then that have a run here which is unsettled, or ended
 * since. With `all_tops`, also those of all such trees whose top run is here. */
Op *store_prune_survey_start(Store *store, int64_t before_ms, bool all_tops, Then then);
/* Removes the top runs, or else those below them, of the trees begun before then, but for those in `keep`. A
 * thread goes in one step, and only if all of it may go at that moment. Gives the count of runs. */
Op *store_prune_start(Store *store, int64_t before_ms, bool tops, const json_t *keep, Then then);
