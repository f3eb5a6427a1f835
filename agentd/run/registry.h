/* The live runs: accepting, finding, resuming and retiring them. */
#pragma once

#include "agentd/run/agent.h"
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

const Map *registry_live_runs(const Agent *agent);
size_t registry_active_count(const Agent *agent);

/* These set `*out`, which the caller releases, to a live run or one from the journal; or leave it NULL. */
Op *registry_find_start(Agent *agent, const char *trace_id, Run **out, Then then);
Op *registry_find_by_key_start(Agent *agent, const char *caller, const char *key, Run **out, Then then);
/* Borrowed, or NULL. */
Run *registry_live_by_key(const Agent *agent, const char *caller, const char *key);

/* Old */
#define registry_live_runs(...) registry_live_runs(AGENT_OR_TEMPORARY(__VA_ARGS__))
#define registry_active_count(...) registry_active_count(AGENT_OR_TEMPORARY(__VA_ARGS__))
static inline Op *registry_find_start_old(const char *id, Run **out, Then then) {
    return registry_find_start(agent_temporary(), id, out, then);
}
static inline Op *registry_find_by_key_start_old(const char *caller, const char *key, Run **out, Then then) {
    return registry_find_by_key_start(agent_temporary(), caller, key, out, then);
}
static inline Run *registry_live_by_key_old(const char *caller, const char *key) {
    return registry_live_by_key(agent_temporary(), caller, key);
}
#define registry_find_start(a, ...) AGENT_OR_OLD(a, registry_find_start)(a, __VA_ARGS__)
#define registry_find_by_key_start(a, ...) AGENT_OR_OLD(a, registry_find_by_key_start)(a, __VA_ARGS__)
#define registry_live_by_key(a, ...) AGENT_OR_OLD(a, registry_live_by_key)(a, __VA_ARGS__)
