#pragma once

#include "agentd/run/state.h"

/* The run object with `children`, recursively. It is drawn from the events that flowed into this run's
 * journal, so it needs no other agent to be up. The caller owns it. */
json_t *trace_of_run(const RunState *state);
