#include "agentd/telemetry/telemetry.h"

#include "agentd/run/registry.h"
#include "lib/base/log.h"

static void count_usage(Metrics *metrics, const ModelUsage *usage) {
    if (!usage || !usage->model)
        return;
    metric_add(metrics, METRIC_INPUT_TOKENS, usage->model, (double)usage->input_tokens);
    metric_add(metrics, METRIC_OUTPUT_TOKENS, usage->model, (double)usage->output_tokens);
    metric_add(metrics, METRIC_CACHED_TOKENS, usage->model, (double)usage->cached_tokens);
    if (usage->is_priced)
        metric_add(metrics, METRIC_COST, usage->model, usage->cost_usd);
}

static void count_model_call(Metrics *metrics, const ModelUsage *usage, int64_t duration_ms) {
    count_usage(metrics, usage);
    if (usage && usage->model)
        metric_add(metrics, METRIC_MODEL_SECONDS, usage->model, (double)duration_ms / 1000);
}

/* A name that a model made up gets no series of its own. */
static void count_tool_call(Metrics *metrics, const Run *run, const CallRecord *call) {
    const char *tool =
        call->index < run->state.call_count ? run->state.call_states[call->index].part->name : NULL;
    if (!tool || (call->failed && !toolbox_has_tool(run->config->toolbox, tool)))
        tool = "unknown";
    metric_add(metrics, METRIC_TOOL_CALLS, tool, 1);
    metric_add(metrics, METRIC_TOOL_FAILURES, tool, call->failed);
}

/* Sees each new record, once it is applied. */
static void observe(const Run *run, const Record *record) {
    Telemetry *telemetry = run->agent->telemetry;
    Metrics *metrics = &telemetry->metrics;
    switch (record->type) {
    case RECORD_REPLY:
        count_model_call(metrics, record->reply.message->usage, record->reply.duration_ms);
        break;
    case RECORD_SIDE_CALL:
        count_model_call(metrics, record->side_call.usage, record->side_call.duration_ms);
        break;
    case RECORD_RETRY:
        count_usage(metrics, record->retry.usage);
        if (record->retry.model)
            metric_add(metrics, METRIC_RETRIES, record->retry.model, 1);
        break;
    case RECORD_CALL_ENDED:
        count_tool_call(metrics, run, &record->call);
        break;
    case RECORD_CHILD_STARTED:
        metric_add(metrics, METRIC_HANDOFFS, record->child_start.agent, 1);
        break;
    case RECORD_ENDED:
        metric_add(metrics, METRIC_RUNS, run_status_name(record->end.status), 1);
        metric_add(metrics, METRIC_RUN_SECONDS, "",
                   (double)MAX(record->at_ms - run->state.started_ms, 0) / 1000);
        otlp_export_run(&telemetry->exporter, (Run *)run); /* to keep a reference */
        break;
    default:
        break;
    }
}

static const char *root_of(const char *trace_id, void *agent) {
    const Run *run = map_get(registry_live_runs(agent), trace_id);
    return run ? run->state.start->root_trace_id : NULL;
}

static bool logs_json(const Agent *agent) {
    return agent->spec->telemetry.log_format == LOG_FORMAT_JSON;
}

void telemetry_configure(Agent *agent) {
    if (!agent->telemetry) {
        agent->telemetry = xalloc(sizeof *agent->telemetry);
        agent->telemetry->exporter = (OtlpExporter){.agent = agent, .metrics = &agent->telemetry->metrics};
        agent->on_record = observe;
    }
    log_configure((LogOptions){logs_json(agent), agent->name, root_of, agent});
}

Op *telemetry_close_start(Agent *agent, Then then) {
    return agent->telemetry ? otlp_close_start(&agent->telemetry->exporter, then)
                            : op_return(NULL, NULL, then);
}

void telemetry_free(Agent *agent) {
    if (!agent->telemetry)
        return;
    log_configure(
        (LogOptions){.as_json = logs_json(agent), .agent = agent->name}); /* the log outlasts the agent */
    agent->on_record = NULL;
    otlp_clear(&agent->telemetry->exporter);
    metrics_clear(&agent->telemetry->metrics);
    free(MOVE(agent->telemetry));
}
