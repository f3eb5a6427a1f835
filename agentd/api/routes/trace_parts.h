/* The tree of a top run whose agent is out of reach, pieced together from the runs below it. */
#pragma once

#include "agentd/api/run_reply.h"

/* Gives this agent's parts of the tree that the request names: what `trace` gives for each run of it that the
 * caller may see, with what that run knows of the top. */
Op *trace_parts_start(Request *request, RunAction *trace, Then then);
/* Takes the `lists` of several agents' parts. Returns the tree, which the caller owns; NULL for no parts. */
json_t *trace_of_parts(const char *trace_id, json_t *lists);
