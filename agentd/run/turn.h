/* A run's call to its model. */
#pragma once

#include "agentd/run/run.h"

/* Records the reply, or stops the run. */
Op *turn_start(Run *run, Then then);
/* The answer so far, with what the model is saying now. The caller owns it. */
json_t *turn_text_so_far(const Run *run);
