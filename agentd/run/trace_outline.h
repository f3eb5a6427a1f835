/* Which runs a tree has, and which of its top run's records tell of each. */
#pragma once

#include "agentd/run/record_pages.h"
#include "agentd/run/spans.h"

typedef LIST_OF(uint32_t) RecordIndexes;

/* All that a trace needs of a short run, kept so that its records are not read a second time. */
typedef struct {
    SpanList spans;
    char *object; /* as JSON, which takes far less memory; NULL until the run has ended */
    EventText result;
    size_t bytes;
} KeptRun;

typedef struct TraceNode {
    struct TraceNode *parent;
    TAILQ_HEAD(, TraceNode) children;
    TAILQ_ENTRY(TraceNode) sibling;
    char *trace_id, *agent;
    Usage usage; /* of it and the runs below */
    int64_t started_ms, last_heard_ms;

    /* The rest is not set for the top. */
    RecordIndexes records;        /* all with events of its own */
    RecordIndexes object_records; /* those of them with its run object */
    char *call_id;                /* of the tool call that made it, or NULL */
    int64_t step_started_ms;
    RunStatus step_status;
    size_t after_spans; /* set as its parent's spans are made */
    KeptRun *kept;      /* NULL if there was no room */
} TraceNode;

typedef struct {
    TraceNode *top;
    Map nodes;   /* by trace id */
    size_t room; /* the bytes that are left for kept runs */
} TraceOutline;

/* Fills `outline`, zeroed but for its `room`, from the records before `end`. Clear it even on failure. */
Op *trace_outline_start(Run *run, size_t end, TraceOutline *outline, Then then);
/* Adds the event to `spans`, which are `node`'s, and places a child that it starts among them. */
void trace_outline_add_to_spans(const TraceOutline *outline, const TraceNode *node, SpanList *spans,
                                const Event *event, const Record *record);
void trace_outline_drop_kept(TraceOutline *outline, TraceNode *node);
void trace_outline_clear(TraceOutline *outline);
