/* The agent's `rate_limit`: a token bucket that all of its model requests share. */
#pragma once

#include "lib/base/base.h"

/* Done when a request may go out, in the order of asking. `limit` is {calls, per_ms}. */
Op *rate_wait_start(const json_t *limit, Then then);
