/* Removing old runs from this agent's journal. A trace id starts with its time, so "begun before" is a
 * comparison of ids; `before_ms` is Unix time. */
#pragma once

#include "agentd/store/store.h"

/* Gives the root trace ids of the trees begun before then that have a run here which is unsettled, or ended
 * since. With `all_tops`, also those of all such trees whose top run is here. */
Op *store_prune_survey_start(Store *store, int64_t before_ms, bool all_tops, Then then);

typedef struct {
    int64_t before_ms;
    bool tops;          /* top runs, or else those below them */
    const json_t *keep; /* an array of root trace ids, or NULL */
    /* [caller, thread id, base of its history] for each run at work, as a full disk may have kept some out of
     * the journal; or NULL. */
    const json_t *live_threads;
} PruneOrder;

/* Removes runs of the trees begun before then. A thread goes in one step, and only if all of it may go at
 * that moment. The hosts last tried before then go too. Gives the count of runs. */
Op *store_prune_start(Store *store, const PruneOrder *order, Then then);
/* Erases the audit trail from before that time, which may be 0, but for the starts of runs that are still
 * here. Then gives free space back to the disk, and leaves no copy of what has been deleted. */
Op *store_prune_finish_start(Store *store, int64_t audit_before_ms, Then then);

/* Sets some disk space aside, so that a prune can work once the disk is full. */
void store_prune_reserve_space(Store *store);
