/* An agent's live runs: finding, resuming and retiring them. run_submit.h starts a new one. */
#pragma once

#include "agentd/run/run.h"

/* Reads the journal and resumes every run that was left unsettled. */
Op *registry_resume_start(Agent *agent, Then then);
/* Stops all work without recording anything, so that the next daemon resumes it. */
void registry_halt(Agent *agent);

/* Takes the reference to a live run that has its first record. */
void registry_add(Run *run);
/* Notes that the run has ended, though it may stay live for its children. */
void registry_deactivate(Run *run);
/* It has no work left in this process. Releases the registry's reference. */
void registry_retire(Run *run);
/* The parent of a resumed run is back, and has not cancelled it. */
void registry_parent_returned(Run *run);

/* Of Run, by trace id. */
const Map *registry_live_runs(const Agent *agent);
size_t registry_active_count(const Agent *agent);

/* These set `*out`, which the caller releases, to a live run or one from the journal; or leave it NULL. */
Op *registry_find_start(Agent *agent, const char *trace_id, Run **out, Then then);
Op *registry_find_by_key_start(Agent *agent, const char *caller, const char *key, Run **out, Then then);
/* Borrowed, or NULL. */
Run *registry_live_by_key(const Agent *agent, const char *caller, const char *key);
