/* The events that a record gives. docs/http-api.md lists them, but for one that only cursor.c sees: MESSAGE,
 * a whole text, which it sends as a start, content and an end. */
#pragma once

#include "agentd/run/state.h"

/* The caller owns the array. */
json_t *events_of_record(const RunState *state, size_t place);

/* The caller owns these. `fields` and `value` are taken. */
json_t *event_new(const char *type, const char *agent, const char *trace_id, json_t *fields);
json_t *event_custom(const char *name, const char *agent, const char *trace_id, json_t *value);
/* RUN_FINISHED or RUN_ERROR for this run object. */
json_t *event_of_end(const json_t *run);

/* The id of the call at `index` of the reply at `place`: unique in the swarm. The caller frees it. */
MUST_USE char *event_call_id(const RunState *state, size_t place, size_t index);
