#include "lib/spec/limits.h"

#include "lib/spec/rows.h"

ROW_TABLE(
    limits_table, Limits, "Limits",
    ROW_INT(Limits, max_depth, "Handoffs below the first agent.", .fallback = NO_LIMIT),
    ROW_INT(Limits, max_iterations, "Model calls in one run; 0 is no limit."),
    ROW_INT(Limits, max_repeats, "Identical calls with identical results; 0 is no limit.", .fallback = 5),
    ROW_INT(Limits, max_concurrent_runs, "Runs at once.", .fallback = 10000, .min = 1),
    ROW_INT(Limits, max_tokens, "For a whole tree."),
    ROW_REAL(Limits, max_cost, "US dollars for a whole tree."),
    ROW_REAL(Limits, default_max_cost, "The same, for a run that has and inherits no `max_cost`."),
    ROW_REAL(Limits, warn_cost, "US dollars at which a run warns. Default: 80% of its `max_cost`."),
    ROW_REAL(Limits, max_cost_per_day, "US dollars for this agent in a day (UTC)."),
    ROW_INT(Limits, timeout_ms, "For a whole tree."),
    ROW_INT(Limits, transfer_timeout_ms, "For one handoff."),
    ROW_INT(Limits, reconnect_timeout_ms, "The wait for an agent that is down.", .fallback = 60000, .min = 1),
    ROW_INT(Limits, tool_timeout_ms, "For one call to a server or a script."),
    ROW_INT(Limits, model_idle_timeout_ms, "How long a model may stay silent."),
    ROW_INT(Limits, model_retry_timeout_ms, "How long a model that is throttled or failing is tried again.",
            .fallback = DEFAULT_MODEL_RETRY_MS, .min = 1),
    ROW_INT(Limits, max_request_bytes, "A request's body.", .fallback = DEFAULT_MAX_REQUEST_BYTES, .min = 1),
    ROW_INT(Limits, max_tool_result_bytes, "One tool result given to a model.", .fallback = 100 * 1024,
            .min = 1),
    ROW_INT(Limits, max_zip_bytes, "A Task's material ZIP, unpacked."),
    ROW_INT(Limits, max_zip_entries, "Entries in that ZIP."),
    ROW_INT(Limits, max_memory_bytes, "The daemon's own memory, where no cgroup sets less; 0 is no limit."));
