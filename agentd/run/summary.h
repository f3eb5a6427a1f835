/* A run's summary is its first record, its `ended` record, and a little JSON for what those two lack. It is
 * all that is read of a run that has no work left, unless its events are wanted. */
#pragma once

#include "agentd/run/state.h"

/* That JSON, or NULL if the two records say it all, as they do for most runs. The caller owns it. */
json_t *summary_later(const RunState *state);
