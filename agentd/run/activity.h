/* What this agent is doing, in brief, for those who watch it. With nobody watching it costs one test. */
#pragma once

#include "agentd/run/run.h"

/* Its callback runs soon after a change, and at most a few times a second. */
void activity_watch(Agent *agent, Watcher *watcher, Callback *callback, void *user);
void activity_unwatch(Agent *agent, Watcher *watcher);

/* Something that a watcher may be showing has changed. */
void activity_changed(Agent *agent);
void activity_note_record(Agent *agent, const Record *record);

/* {agent, state, active_runs, waiting_runs, waiting_for, questions, handoffs}, with the questions of the runs
 * that pass `is_visible`. The caller owns it. */
json_t *activity_summary(const Agent *agent, RunCondition *is_visible, const void *argument);
