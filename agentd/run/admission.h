/* Keeps an agent's runs under its memory cap. Near the cap, new runs are refused; nearer still, those that
 * were accepted wait before their next step, but for the oldest, so that it finishes and makes room.
 * Everything is allowed if there is no cap, or if `agent->admission` is NULL. */
#pragma once

#include "agentd/run/run.h"

typedef struct Admission Admission;

Admission *admission_new(Agent *agent);
/* Accepts NULL. */
void admission_free(Admission *admission);

/* Refuses a new run whose messages have `text_bytes`. `root_trace_id` is NULL for a top run. */
MUST_USE Error *admission_check_new(Agent *agent, const char *root_trace_id, size_t text_bytes);
/* Whether a run of this tree may be loaded from the journal now. If not, ask again a little later. */
bool admission_may_resume(Agent *agent, const char *root_trace_id);

/* Ask just before the step starts. After false the run waits for memory, and run_changed() is called when it
 * should ask again. */
bool admission_may_call_model(Run *run);
bool admission_may_call_tools(Run *run);
