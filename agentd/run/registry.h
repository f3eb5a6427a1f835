/* An agent's live runs: finding and retiring them. run_submit.h starts a new one, and resume.h those that an
 * earlier daemon left. */
#pragma once

#include "agentd/run/run.h"

/* Stops all work without recording anything, so that the next daemon resumes it. */
void registry_halt(Agent *agent);

/* Takes the reference to a live run that has its first record. */
void registry_add(Run *run);
/* Notes that the run has ended, though it may stay live for its children. */
void registry_deactivate(Run *run);
/* It has no work left in this process. Releases the registry's reference. */
void registry_retire(Run *run);
/* The journal has a run with this id. */
void registry_note_stored(Agent *agent, const char *trace_id);

/* Of Run, by trace id. Some may still await their load. */
const Map *registry_live_runs(const Agent *agent);
size_t registry_active_count(const Agent *agent);

/* These set `*out`, which the caller releases, to a live run that is loaded, or to one that is made from its
 * summary; or leave it NULL. */
Op *registry_look_up_start(Agent *agent, const RunLookup *lookup, Run **out, Then then);
Op *registry_find_start(Agent *agent, const char *trace_id, Run **out, Then then);
/* Borrowed, or NULL. */
Run *registry_live_by_key(const Agent *agent, const char *caller, const char *key);
/* For a row of a list: the live run, or one made from the summary. The caller releases it. NULL, with a
 * warning in the log, if the summary is damaged. */
Run *registry_listed_run(Agent *agent, const RunSummary *summary);
