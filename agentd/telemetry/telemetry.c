#include "agentd/telemetry/telemetry.h"

#include "agentd/run/registry.h"
#include "agentd/telemetry/metrics.h"
#include "agentd/telemetry/otlp.h"
#include "lib/base/log.h"

static const char *root_of(const char *trace_id) {
    const Run *run = map_get(registry_live_runs(), trace_id);
    return run ? jstr(run->state.accepted, "root_trace_id") : NULL;
}

void telemetry_configure(const json_t *telemetry) {
    log_configure(jstr_is(telemetry, "log_format", "json"), config_agent_name(), root_of);
    otlp_configure(jget(telemetry, "otlp"));
}

static void count_usage(const json_t *usage) {
    const char *model = jstr(usage, "model");
    if (!model)
        return;
    metric_add(METRIC_INPUT_TOKENS, model, jnum(usage, "input_tokens"));
    metric_add(METRIC_OUTPUT_TOKENS, model, jnum(usage, "output_tokens"));
    metric_add(METRIC_CACHED_TOKENS, model, jnum(usage, "cached_tokens"));
    if (jget(usage, "cost_usd"))
        metric_add(METRIC_COST, model, jnum(usage, "cost_usd"));
}

static bool is_offered(const Run *run, const char *tool) {
    AUTO(json_t) offers = toolbox_offers(run->config->toolbox, (ToolView){0});
    EACH_ITEM(offers, offer)
        if (jstr_is(offer, "name", tool))
            return true;
    return jget(toolbox_deferred(run->config->toolbox), tool);
}

/* A name that a model made up gets no series of its own. */
static void count_call(const Run *run, const json_t *record) {
    const char *tool = jstr(json_array_get(run->state.calls, (size_t)jint(record, "call")), "name");
    bool failed = jbool(record, "failed");
    if (!tool || (failed && !is_offered(run, tool)))
        tool = "unknown";
    metric_add(METRIC_TOOL_CALLS, tool, 1);
    metric_add(METRIC_TOOL_FAILURES, tool, failed);
}

void telemetry_take(const Run *run, const json_t *record) {
    const char *type = jstr(record, "type");
    if (text_is(type, "reply") || text_is(type, "aside")) {
        const json_t *usage = jget(jget(record, "message") ?: record, "usage");
        count_usage(usage);
        if (jstr(usage, "model"))
            metric_add(METRIC_MODEL_SECONDS, jstr(usage, "model"), jnum(record, "duration_ms") / 1000);
    } else if (text_is(type, "ended")) {
        metric_add(METRIC_RUNS, jstr(record, "status"), 1);
        metric_add(METRIC_RUN_SECONDS, "",
                   MAX(jnum(record, "at") - jnum(run->state.accepted, "at"), 0) / 1000);
        otlp_export_run(&run->state);
    } else if (text_is(type, "retry")) {
        const json_t *retry = jget(record, "retry");
        count_usage(jget(retry, "usage"));
        if (jstr(retry, "model"))
            metric_add(METRIC_RETRIES, jstr(retry, "model"), 1);
    } else if (text_is(type, "call_ended")) {
        count_call(run, record);
    } else if (text_is(type, "child_started")) {
        metric_add(METRIC_HANDOFFS, jstr(record, "agent"), 1);
    }
}
