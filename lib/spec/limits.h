/* An agent's limits. limits.c describes each member. */
#pragma once

#include "lib/spec/lists.h"

enum { DEFAULT_MAX_REQUEST_BYTES = 32 * 1024 * 1024, DEFAULT_MODEL_RETRY_MS = 15 * 60000 };
/* For a limit that 0 is a valid value of. */
enum { NO_LIMIT = -1 };

/* A limit that is absent and has no default is 0, but for `max_depth`, which is NO_LIMIT. */
typedef struct {
    int64_t max_depth, max_iterations, max_repeats, max_concurrent_runs, max_tokens;
    double max_cost, default_max_cost, warn_cost, max_cost_per_day;
    int64_t timeout_ms, transfer_timeout_ms, reconnect_timeout_ms, tool_timeout_ms;
    int64_t model_idle_timeout_ms, model_retry_timeout_ms;
    int64_t max_request_bytes, max_tool_result_bytes, max_zip_bytes, max_zip_entries, max_memory_bytes;
} Limits;
extern const RowTable limits_table;
