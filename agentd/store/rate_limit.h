/* When the latest request under the agent's `rate_limit` was sent, so that a restart does not refill it. */
#pragma once

#include "agentd/store/store.h"

void store_last_request_save(Store *store, int64_t unix_ms);
/* Gives that time as an integer, or nothing. */
Op *store_last_request_load_start(Store *store, Then then);
