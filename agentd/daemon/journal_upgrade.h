/* Converts a journal of an earlier format before the daemon serves. */
#pragma once

#include "agentd/store/store.h"

/* Runs the loop until that is done, or `*stopping` is set. If it takes long, whoever connects to `listener`
 * is told so meanwhile. */
MUST_USE Error *journal_upgrade(Store *store, const char *agent, int listener, const bool *stopping);
