/* Removing old runs from this agent's journal. A trace id starts with its time, so "begun before" is a
 * comparison of ids; `before_ms` is Unix time. */
#pragma once

#include "lib/base/base.h"

/* Gives the root trace ids of the trees begun before then that must stay, as far as this agent knows: those
 * with a run here that is unsettled or ended since, or in a thread that has such a run. */
Op *sweep_survey_start(int64_t before_ms, Then then);
/* Removes the runs of all other trees begun before then, a batch at a time. Gives their count. */
Op *sweep_start(int64_t before_ms, const json_t *keep, Then then);
