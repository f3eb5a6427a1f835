/* The live runs: accepting, finding, resuming and retiring them. */
#pragma once

#include "agentd/run/run.h"

/* Reads the journal and takes up every run that was left unsettled. */
Op *registry_resume_start(Then then);
/* Stops all work without recording anything, so that the next daemon takes it up. */
void registry_halt(void);

/* `accepted` is the run's first record, less `type`; it is taken. With no `trace_id` it gets a new one.
 * `*out` is borrowed until the loop's next turn. */
MUST_USE Error *registry_accept(json_t *accepted, Run **out);
void registry_retire(Run *run);
/* Notes that the run has ended, though it may stay live for its children. */
void registry_deactivate(Run *run);
/* The parent of a resumed run is back, and has not cancelled it. */
void registry_parent_returned(Run *run);

const Map *registry_live_runs(void);
size_t registry_active_count(void);

/* These set `*out`, which the caller releases, to a live run or one from the journal; or leave it NULL. */
Op *registry_find_start(const char *trace_id, Run **out, Then then);
Op *registry_find_by_key_start(const char *caller, const char *key, Run **out, Then then);
/* Borrowed, or NULL. */
Run *registry_live_by_key(const char *caller, const char *key);
