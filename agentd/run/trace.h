/* A run's tree, put together from its own records and the events that its children have sent up. */
#pragma once

#include "agentd/run/run.h"
#include "agentd/run/text_sink.h"

typedef enum {
    TRACE_TEXTS_CUT,      /* at 2 KiB */
    TRACE_TEXTS_PREVIEWS, /* no other agent is asked for any */
    TRACE_TEXTS_WHOLE,
} TraceTexts;

/* What it points to is borrowed until the trace is written. */
typedef struct {
    const json_t *down; /* the names of agents that are out of reach now, or NULL */
    TraceTexts texts;
    const char *span_id; /* only this span is written; ERR_NOT_FOUND if there is none */
    bool is_part;        /* it is written as a child of its tree's top run */
} TraceOptions;

/* Writes the run object with `spans` and `children`, recursively, as JSON. */
Op *trace_write_start(Run *run, const TraceOptions *options, TextSink *sink, Then then);
/* Writes `object` without its closing brace, so that more members can follow. */
void trace_open_object(Buf *out, const json_t *object);
/* The names of the agents that have unfinished runs below it, as keys. The caller owns the object. */
json_t *trace_agents_at_work(const RunState *state);
