/* One run's model calls, retries, tools and questions as timed spans, from its own events. A span is {id,
 * kind, name, status, at, duration_ms} with what docs/observability.md lists; `at` is Unix time in
 * milliseconds. */
#pragma once

#include "lib/base/base.h"

/* Starts zeroed. */
typedef struct {
    json_t *list;
    json_t *open;         /* tools and questions, by id */
    json_t *attempt;      /* what is known of the model call in progress */
    json_t *model;        /* the conversation's latest */
    int64_t asking_since; /* 0 unless a model call is the next thing to end */
    bool tool_failed;     /* the last one to end, as each does when its run is stopped */
    int64_t last_at;
} Spans;

void spans_take(Spans *spans, const json_t *event);
/* Gives them in the order they began, those in progress as of `now`, and clears `spans`. The caller owns the
 * array. */
json_t *spans_finish(Spans *spans, const char *trace_id, int64_t now);
