/* An agent's limits, and the part of them that a tree of runs shares. limits.c describes each member. */
#pragma once

#include "lib/spec/rows.h"

enum { DEFAULT_MAX_REQUEST_BYTES = 32 * 1024 * 1024 };
/* For a limit that 0 is a valid value of. */
enum { NO_LIMIT = -1 };

/* A limit that is absent and has no default is 0, but for `max_depth`, which is NO_LIMIT. */
typedef struct {
    int64_t max_depth, max_iterations, max_repeats, max_concurrent_runs, max_tokens;
    double max_cost, default_max_cost, warn_cost, max_cost_per_day;
    int64_t timeout_ms, transfer_timeout_ms, reconnect_timeout_ms, tool_timeout_ms, model_idle_timeout_ms;
    int64_t max_request_bytes, max_tool_result_bytes, max_zip_bytes, max_zip_entries;
} Limits;
extern const RowTable limits_table;

/* What a run and all the runs below it may use. It is in the run's first record, and a parent sends it with a
 * handoff. Start from NO_TREE_LIMITS: a zeroed one allows nothing. */
typedef struct {
    int64_t max_depth, max_tokens; /* or NO_LIMIT */
    double max_cost;               /* or NO_LIMIT */
    int64_t timeout_ms;            /* 0 is none */
    bool shared;                   /* other runs spend from the same budget, so it must ask its parent */
} TreeLimits;
extern const RowTable tree_limits_table;
#define NO_TREE_LIMITS ((TreeLimits){.max_depth = NO_LIMIT, .max_tokens = NO_LIMIT, .max_cost = NO_LIMIT})

/* Whether it limits tokens or cost. */
bool tree_limits_have_budget(const TreeLimits *limits);
/* A new run's limits: the tighter of the agent's `own` and those `given` by its caller, which may be NULL. */
TreeLimits tree_limits_for(const Limits *own, const TreeLimits *given);
