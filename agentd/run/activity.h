/* What this agent is doing, in brief, for those who watch it. With nobody watching it costs one test. */
#pragma once

#include "agentd/run/run.h"

/* Its callback runs soon after a change, and at most a few times a second. */
void activity_watch(Watcher *watcher, Callback *callback, void *user);
void activity_unwatch(Watcher *watcher);

/* Something that a watcher may be showing has changed. */
void activity_changed(void);
void activity_note_record(const json_t *record);

/* {agent, state, active_runs, waiting_runs, questions, handoffs}, with the questions of the runs that pass
 * `is_visible`. The caller owns it. */
json_t *activity_summary(RunCondition *is_visible, const void *argument);
