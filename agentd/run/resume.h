/* Resuming the runs that an earlier daemon left unsettled. */
#pragma once

#include "agentd/run/run.h"

/* Makes them all live, and loads them in order. It is done when all are loaded, or after two seconds of
 * that; the rest are then loaded while the agent serves. */
Op *resume_start(Agent *agent, Then then);
/* Loads no more. */
void resume_stop(Agent *agent);

/* For a run that `awaits_load`: puts it first, whatever memory there is, and is done when it no longer does.
 */
Op *resume_load_now_start(Run *run, Then then);
