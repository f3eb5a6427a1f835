/* The tree of a top run whose agent is out of reach, pieced together from the runs below it. */
#pragma once

#include "agentd/api/route.h"
#include "agentd/run/text_sink.h"

/* Gives a list of this agent's runs in the tree that the request names, as far as the caller may see them. */
Op *trace_parts_list_start(Request *request, Then then);
/* Writes the tree from the parts on this agent and on the `others`, an array of names. Fails if there is
 * none.
 */
Op *trace_parts_write_start(Request *request, const json_t *others, TextSink *sink, Then then);
