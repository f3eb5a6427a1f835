/* A run's tree as one AG-UI run. */
#pragma once

#include "agentd/api/route.h"
#include "agentd/run/run.h"

/* An interrupt's id says where to carry on: the question's kind and id, the top run's id, and the count of
 * its records that the client has seen, with "@" between them. */

/* Answers the RunAgentInput in the request's body with the events from record `place` on. Ends with the
 * exchange; the run is borrowed until then. */
Op *ag_ui_stream_start(Request *request, Run *run, size_t place, Then then);
