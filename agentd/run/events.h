/* The events that a record gives. */
#pragma once

#include "agentd/run/event.h"
#include "agentd/run/state.h"

/* The event is borrowed for the call. */
typedef void EventVisit(const Event *event, void *user);
/* Visits them in order. `state` has applied `record`, and perhaps later ones, which makes no difference. */
void events_visit(const RunState *state, const Record *record, EventVisit *visit, void *user);

/* Old */
json_t *events_of_record(const RunState *state, size_t place);
json_t *event_new(const char *type, const char *agent, const char *trace_id, json_t *fields);
json_t *event_custom(const char *name, const char *agent, const char *trace_id, json_t *value);
json_t *event_of_end(const json_t *run);
