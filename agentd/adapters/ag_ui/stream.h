/* A run's tree as one AG-UI run. */
#pragma once

#include "agentd/api/route.h"
#include "agentd/run/run.h"

/* What a stream needs of a RunAgentInput. It points into the request's body. */
typedef struct {
    const json_t *thread_id, *run_id; /* the client's own, which it gets back */
    const json_t *messages;
    bool knows_subagents; /* an older client fails on an event type that it does not know */
    size_t seen_records;  /* of a run that is resumed: how many of its records the client has had */
} AgUiInput;

/* An interrupt's id says where to carry on: the question's kind and id, the top run's id, and the count of
 * its records that the client has seen, with "@" between them. */

/* Ends with the exchange; `input` and `run` are borrowed until then. */
Op *ag_ui_stream_start(Request *request, const AgUiInput *input, Run *run, Then then);
