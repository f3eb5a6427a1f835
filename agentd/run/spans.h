/* One run's model calls, retries, tools, questions and hooks as timed spans. They are made from the run's own
 * events, which is all that a parent has of its child. docs/observability.md describes them. */
#pragma once

#include "agentd/run/event.h"
#include "agentd/run/run.h"
#include "lib/spec/rows.h"

typedef enum { SPAN_MODEL, SPAN_RETRY, SPAN_TOOL, SPAN_QUESTION, SPAN_HOOK } SpanKind;

const char *span_kind_name(SpanKind kind);

/* It owns its members. The json_t ones are strings, and may be NULL. */
typedef struct {
    SpanKind kind;
    char *id;
    char *name;       /* of the model, tool or hook; else of the kind */
    RunStatus status; /* running, completed or failed */
    int64_t at_ms;    /* Unix time */
    int64_t duration_ms;
    json_t *error;
    json_t *text, *reasoning;   /* what a model said; `text` is also a question or a hook's summary */
    json_t *arguments, *result; /* of a tool */
    bool has_usage;
    Usage usage;
    char *purpose;    /* of a side call */
    int64_t delay_ms; /* of a retry */
    char *by;         /* who settled a question */
} RunSpan;

/* Starts zeroed. */
typedef struct {
    LIST_OF(RunSpan) spans; /* in the order they began */
    int64_t last_event_ms;

    /* While events are being added. */
    json_t *open;             /* the indexes of the tools and questions in progress, by id */
    RunSpan attempt;          /* what is known of the model call in progress */
    char *model;              /* the conversation's latest */
    int64_t calling_since_ms; /* 0 unless a model call is the next thing to end */
    bool last_tool_failed;    /* as each does when its run is stopped */
} SpanList;

void span_list_add_event(SpanList *list, const Event *event);
/* Gives each span an id, and each that is in progress its duration as of `now_ms`. */
void span_list_finish(SpanList *list, const char *trace_id, int64_t now_ms);
void span_list_clear(SpanList *list);

/* The finished list for a run that has ended. The caller clears it. */
SpanList spans_of_run(const Run *run);
