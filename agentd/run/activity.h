/* What this agent is doing, in brief, for those who watch it. With nobody watching it costs one test. */
#pragma once

#include "agentd/run/run.h"

/* Its callback runs soon after a change, and at most a few times a second. */
void activity_watch(Agent *agent, Watcher *watcher, Callback *callback, void *user);
void activity_unwatch(Agent *agent, Watcher *watcher);

/* Something that a watcher may be showing has changed. */
void activity_changed(Agent *agent);
void activity_note_record(Agent *agent, const Record *record);

/* {agent, state, active_runs, waiting_runs, questions, handoffs}, with the questions of the runs that pass
 * `is_visible`. The caller owns it. */
json_t *activity_summary(const Agent *agent, RunCondition *is_visible, const void *argument);

/* Old */
static inline void activity_watch_old(Watcher *w, Callback *c, void *u) {
    activity_watch(agent_temporary(), w, c, u);
}
static inline void activity_unwatch_old(Watcher *w) {
    activity_unwatch(agent_temporary(), w);
}
static inline json_t *activity_summary_old(RunCondition *c, const void *a) {
    return activity_summary(agent_temporary(), c, a);
}
#define activity_watch(a, ...) AGENT_OR_OLD(a, activity_watch)(a, __VA_ARGS__)
#define activity_unwatch(a, ...) AGENT_OR_OLD(a, activity_unwatch)(a, ##__VA_ARGS__)
#define activity_summary(a, ...) AGENT_OR_OLD(a, activity_summary)(a, __VA_ARGS__)
#define activity_changed(...) activity_changed(AGENT_OR_TEMPORARY(__VA_ARGS__))
static inline void activity_note_record_old(const json_t *json) {
    AUTO(Record) record = record_from_json(json);
    activity_note_record(agent_temporary(), record);
}
#define activity_note_record(a, ...) AGENT_OR_OLD(a, activity_note_record)(a, ##__VA_ARGS__)
