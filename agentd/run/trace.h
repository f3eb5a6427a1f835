/* A run's tree, put together from its own records and the events that its children have sent up. */
#pragma once

#include "agentd/run/run.h"

typedef struct {
    const json_t *down; /* the names of agents that are out of reach now, or NULL */
    bool whole;         /* no text is cut */
} TraceOptions;

/* The run object with `children` and `spans`, recursively. The caller owns it. */
json_t *trace_of_run(const Run *run, const TraceOptions *options);
/* The names of the agents that have unfinished runs below it, as keys. The caller owns the object. */
json_t *trace_agents_at_work(const RunState *state);
