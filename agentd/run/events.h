/* The events that a record gives. */
#pragma once

#include "agentd/run/event.h"
#include "agentd/run/state.h"

/* The event is borrowed for the call. */
typedef void EventVisit(const Event *event, void *user);
/* Visits them in order. Of `state`, only the agent's name and the run's start are read. */
void events_visit(const RunState *state, const Record *record, EventVisit *visit, void *user);
