/* An agent's metrics since it started, for Prometheus. */
#pragma once

#include "agentd/run/agent.h"

typedef enum {
    METRIC_UP,
    METRIC_RUNS,
    METRIC_RUN_SECONDS,
    METRIC_ACTIVE_RUNS,
    METRIC_WAITING_RUNS,
    METRIC_MODEL_SECONDS,
    METRIC_RETRIES,
    METRIC_INPUT_TOKENS,
    METRIC_OUTPUT_TOKENS,
    METRIC_CACHED_TOKENS,
    METRIC_COST,
    METRIC_TOOL_CALLS,
    METRIC_TOOL_FAILURES,
    METRIC_HANDOFFS,
    METRIC_REFUSALS,
    METRIC_DROPPED_SPANS,
    METRIC_JOURNAL_WRITABLE,
    METRIC_JOURNAL_BYTES,
    METRIC_DISK_FREE_BYTES,
    METRIC_MEMORY_BYTES,
    METRIC_CPU_SECONDS,
    METRIC_COUNT,
} Metric;

/* Starts zeroed. */
typedef struct {
    struct Series *series[METRIC_COUNT]; /* a list for each metric, by label */
} Metrics;

void metrics_clear(Metrics *metrics);

/* Adds to a counter, sets a gauge, or has a histogram observe the value. `label` is the value of the metric's
 * own label, from a bounded set; "" if it has none. */
void metric_add(Metrics *metrics, Metric metric, const char *label, double value);

/* Each metric's name to this agent's lines of samples. The caller owns these. */
json_t *metrics_samples(Metrics *metrics, const Agent *agent);
json_t *metrics_samples_of_down_agent(const char *agent);
/* The text format of an array of such objects. */
void metrics_write(Buf *out, const json_t *agents);
