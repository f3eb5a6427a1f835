#include "agentd/telemetry/otlp_spans.h"

#include "lib/base/redact.h"

enum { KIND_INTERNAL = 1, KIND_CLIENT = 3, STATUS_ERROR = 2, SPAN_DIGITS = 16, CONTENT_BYTES = 64 * KIB };

static json_t *any_value(const json_t *value) {
    if (json_is_integer(value))
        return json_pack("{s:o}", "intValue", json_textf("%lld", (long long)json_integer_value(value)));
    return json_pack("{s:O}", json_is_real(value) ? "doubleValue" : "stringValue", value);
}

static json_t *attribute_list(const json_t *attributes) {
    json_t *list = json_array();
    EACH_MEMBER(attributes, key, value)
        json_array_append_new(list, json_pack("{s:s, s:o}", "key", key, "value", any_value(value)));
    return list;
}

json_t *otlp_resource(const Spec *spec, const json_t *attributes) {
    AUTO(json_t) all = json_pack("{s:s, s:s}", "service.name", spec->name, "service.version", VERSION);
    json_object_update(all, (json_t *)attributes);
    json_object_update_missing_new(all, json_pack("{s:s*}", "service.namespace", spec->swarm));
    return json_pack("{s:o}", "attributes", attribute_list(all));
}

/* These two agree with run_traceparent(). */
static const char *trace_of(const RunState *state) {
    return state->start->outer_trace ?: state_root_trace_id(state);
}

static const char *span_of(const char *id) {
    return id && id_is_valid(id) ? id + SPAN_DIGITS : NULL;
}

bool otlp_is_sampled(const RunState *state, double ratio) {
    return ratio >= 1 || (double)strtoull(span_of(trace_of(state)), NULL, 16) < ratio * 0x1p64;
}

static json_t *cut(const json_t *text) {
    const char *value = json_string_value(text);
    return value ? json_textn(value, text_cut(value, json_string_length(text), CONTENT_BYTES)) : NULL;
}

static json_t *messages_of(const char *role, const json_t *text, const char *finish_reason) {
    if (!json_string_length(text))
        return NULL;
    AUTO(json_t) messages = json_pack("[{s:s, s:[{s:s, s:o}], s:s*}]", "role", role, "parts", "type", "text",
                                      "content", cut(text), "finish_reason", finish_reason);
    AUTO(char) compact = json_compact(messages);
    return json_text(compact);
}

static const char *provider_name(const char *provider) {
    static const char *const renamed[][2] = {{"google", "gcp.gemini"},
                                             {"gemini", "gcp.gemini"},
                                             {"amazon-bedrock", "aws.bedrock"},
                                             {"bedrock", "aws.bedrock"},
                                             {"azure", "azure.ai.openai"},
                                             {"mistral", "mistral_ai"},
                                             {"xai", "x_ai"}};
    for (size_t i = 0; i < COUNT(renamed); i++)
        if (text_is(provider, renamed[i][0]))
            return renamed[i][1];
    return provider;
}

/* `label` is "provider/model". */
static void add_model(json_t *attributes, const char *label) {
    const char *slash = strchr(label ?: "", '/');
    if (!slash)
        return;
    AUTO(char) provider = xstrndup(label, (size_t)(slash - label));
    jset(attributes, "gen_ai.provider.name", json_text(provider_name(provider)));
    jset(attributes, "gen_ai.request.model", json_text(slash + 1));
}

static void add_usage(json_t *attributes, const Usage *usage) {
    jset(attributes, "gen_ai.usage.input_tokens", json_integer(usage->input_tokens));
    jset(attributes, "gen_ai.usage.output_tokens", json_integer(usage->output_tokens));
    jset(attributes, "gen_ai.usage.cache_read.input_tokens", json_integer(usage->cached_tokens));
    jset(attributes, "agentd.cost_usd", usage->cost_unknown ? NULL : json_dollars(usage->cost_usd));
}

typedef struct {
    const char *id, *parent, *operation, *subject;
    int kind;
    int64_t at, duration_ms;
    const char *error_type;
    const json_t *error;
} OtlpSpan;

static json_t *nanoseconds(int64_t ms) {
    return json_textf("%lld000000", (long long)ms);
}

static json_t *span_new(const RunState *state, const OtlpSpan *span, json_t *attributes) {
    jset(attributes, "gen_ai.operation.name", json_string(span->operation));
    jset(attributes, "gen_ai.agent.name", json_string(state->agent));
    jset(attributes, "gen_ai.conversation.id", redact_text(state_thread_id(state)));
    jset(attributes, "error.type", json_text(span->error_type));
    json_t *made = json_pack(
        "{s:s, s:s, s:s*, s:o, s:i, s:o, s:o, s:o}", "traceId", trace_of(state), "spanId", span->id,
        "parentSpanId", span->parent, "name", json_textf("%s %.200s", span->operation, span->subject ?: ""),
        "kind", span->kind, "startTimeUnixNano", nanoseconds(span->at), "endTimeUnixNano",
        nanoseconds(span->at + span->duration_ms), "attributes", attribute_list(attributes));
    if (span->error_type)
        jset(made, "status", json_pack("{s:i, s:o*}", "code", STATUS_ERROR, "message", cut(span->error)));
    return made;
}

/* Its usage is left to its model calls, so that a sum over the trace counts each token once. An error's words
 * may quote what a model or tool said, so they are content, here and below. */
json_t *otlp_span_of_run(const RunState *state, bool content) {
    const RunStart *start = state->start;
    const RunEnd *end = state->end;
    AUTO(json_t) attributes =
        json_pack("{s:s, s:o, s:s}", "agentd.trace_id", start->trace_id, "agentd.caller",
                  json_text(start->caller), "agentd.status", run_status_name(end->status));
    add_model(attributes, start->model);
    if (content) {
        AUTO(json_t) message = redact_json(start->message);
        jset(attributes, "gen_ai.input.messages", messages_of("user", message, NULL));
        jset(attributes, "gen_ai.output.messages",
             messages_of("assistant", end->result, end->error ? "error" : "stop"));
    }
    AUTO(json_t) error = content && end->error ? json_text(end->error->message) : NULL;
    OtlpSpan span = {
        .id = span_of(start->trace_id),
        .parent = start->root_trace_id ? span_of(start->parent_trace_id) : start->outer_span,
        .operation = "invoke_agent",
        .subject = state->agent,
        .kind = KIND_INTERNAL,
        .at = state->started_ms,
        .duration_ms = MAX(state->ended_ms - state->started_ms, 0),
        .error_type = end->error ? end->error->code : NULL,
        .error = error,
    };
    return span_new(state, &span, attributes);
}

static void describe_tool(const RunSpan *step, bool content, OtlpSpan *span, json_t *attributes) {
    span->operation = "execute_tool";
    span->subject = step->name;
    span->kind = KIND_INTERNAL;
    span->error_type = step->error.value ? "tool_error" : NULL;
    AUTO(json_t) name = json_text(step->name);
    jset(attributes, "gen_ai.tool.name", cut(name));
    jset(attributes, "gen_ai.tool.call.id", json_text(step->id));
    jset(attributes, "gen_ai.tool.call.arguments", content ? cut(step->arguments.value) : NULL);
    jset(attributes, "gen_ai.tool.call.result", content ? cut(step->result.value) : NULL);
}

static void describe_model_call(const RunSpan *step, bool content, OtlpSpan *span, json_t *attributes) {
    const char *slash = strchr(step->name, '/');
    add_model(attributes, step->name);
    if (step->has_usage)
        add_usage(attributes, &step->usage);
    jset(attributes, "agentd.purpose", json_text(step->purpose));
    span->operation = "chat";
    span->subject = slash ? slash + 1 : NULL;
    span->kind = KIND_CLIENT;
    span->error_type = step->error.value ? "model_error" : NULL;
    if (content)
        jset(attributes, "gen_ai.output.messages", messages_of("assistant", step->text.value, "stop"));
}

/* An event for each host. */
static json_t *host_events(const RunSpan *step) {
    json_t *events = step->hosts ? json_array() : NULL;
    EACH_ITEM(step->hosts, host) {
        AUTO(json_t) attributes =
            json_pack("{s:O*, s:O*, s:O*}", "server.address", jget(host, "host"), "server.port",
                      jget(host, "port"), "agentd.network.verdict", jget(host, "verdict"));
        json_array_append_new(events,
                              json_pack("{s:o, s:s, s:o}", "timeUnixNano", nanoseconds(step->at_ms), "name",
                                        "agentd.network.attempt", "attributes", attribute_list(attributes)));
    }
    return events;
}

static void describe_attempt(const RunSpan *step, OtlpSpan *span) {
    span->operation = "connect";
    span->subject = step->name;
    span->kind = KIND_INTERNAL;
}

json_t *otlp_span_of_step(const RunState *state, const RunSpan *step, bool content) {
    Id hash = id_hash_text(step->id);
    OtlpSpan span = {.id = span_of(hash.text),
                     .parent = span_of(state_trace_id(state)),
                     .at = step->at_ms,
                     .duration_ms = step->duration_ms,
                     .error = content ? step->error.value : NULL};
    AUTO(json_t) attributes = json_object();
    if (step->kind == SPAN_TOOL)
        describe_tool(step, content, &span, attributes);
    else if (step->kind == SPAN_NETWORK)
        describe_attempt(step, &span);
    else
        describe_model_call(step, content, &span, attributes);
    json_t *made = span_new(state, &span, attributes);
    jset(made, "events", host_events(step));
    return made;
}
