/* Which runs a tree has, and which of its top run's records tell of each. It holds no texts. */
#pragma once

#include "agentd/run/record_pages.h"

typedef LIST_OF(uint32_t) RecordIndexes;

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
    size_t after_spans; /* set while its parent's spans are written */
} TraceNode;

typedef struct {
    TraceNode *top;
    Map nodes; /* by trace id */
} TraceOutline;

/* Fills the zeroed `outline` from the records before `end`. Clear it afterwards, even on failure. */
Op *trace_outline_start(Run *run, size_t end, TraceOutline *outline, Then then);
void trace_outline_clear(TraceOutline *outline);
