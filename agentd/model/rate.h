/* The agent's `rate_limit`: a token bucket that all of its model requests share. */
#pragma once

#include "lib/base/base.h"

/* `limit` is {calls, per_ms}, or NULL for none. It holds at once, also for requests that wait. */
void rate_set_limit(const json_t *limit);
bool rate_is_limited(void);
/* Done when a request may go out, in the order of asking. */
Op *rate_admit_start(Then then);
