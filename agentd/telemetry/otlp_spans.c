#include "agentd/telemetry/otlp_spans.h"

#include "agentd/run/config.h"
#include "agentd/run/events.h"
#include "agentd/run/spans.h"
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

json_t *otlp_resource(const json_t *attributes) {
    const Config *config = config_current();
    AUTO(json_t) all =
        json_pack("{s:s, s:s}", "service.name", config_agent_name(), "service.version", VERSION);
    json_object_update(all, (json_t *)attributes);
    jset(all, "service.namespace",
         json_incref(jget(all, "service.namespace") ?: jget(config->spec, "swarm")));
    return json_pack("{s:o}", "attributes", attribute_list(all));
}

/* These two agree with run_traceparent(). */
static const char *trace_of(const RunState *state) {
    return jstr(state->accepted, "outer_trace")
               ?: jstr_or(state->accepted, "root_trace_id", state_trace_id(state));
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

static void add_usage(json_t *attributes, const json_t *usage) {
    static const char *const names[][2] = {{"input_tokens", "gen_ai.usage.input_tokens"},
                                           {"output_tokens", "gen_ai.usage.output_tokens"},
                                           {"cached_tokens", "gen_ai.usage.cache_read.input_tokens"},
                                           {"cost_usd", "agentd.cost_usd"}};
    for (size_t i = 0; i < COUNT(names); i++)
        jset(attributes, names[i][1], json_incref(jget(usage, names[i][0])));
}

typedef struct {
    const char *id, *parent, *operation, *subject;
    int kind;
    int64_t at, duration_ms;
    const char *error_type;
    const json_t *error;
} Span;

static json_t *nanoseconds(int64_t ms) {
    return json_textf("%lld000000", (long long)ms);
}

static json_t *span_new(const RunState *state, const Span *span, json_t *attributes) {
    jset(attributes, "gen_ai.operation.name", json_string(span->operation));
    jset(attributes, "gen_ai.agent.name", json_string(config_agent_name()));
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
static json_t *span_of_run(const RunState *state, bool content) {
    const json_t *accepted = state->accepted, *ended = state->ended, *error = jget(ended, "error");
    AUTO(json_t) attributes =
        json_pack("{s:s, s:O, s:O}", "agentd.trace_id", state_trace_id(state), "agentd.caller",
                  jget(accepted, "caller"), "agentd.status", jget(ended, "status"));
    add_model(attributes, jstr(accepted, "model"));
    if (content) {
        AUTO(json_t) message = redact_json(jget(accepted, "message"));
        jset(attributes, "gen_ai.input.messages", messages_of("user", message, NULL));
        jset(attributes, "gen_ai.output.messages",
             messages_of("assistant", jget(ended, "result"), error ? "error" : "stop"));
    }
    Span span = {
        .id = span_of(state_trace_id(state)),
        .parent = jget(accepted, "root_trace_id") ? span_of(jstr(accepted, "parent_trace_id"))
                                                  : jstr(accepted, "outer_span"),
        .operation = "invoke_agent",
        .subject = config_agent_name(),
        .kind = KIND_INTERNAL,
        .at = jint(accepted, "at"),
        .duration_ms = MAX(jint(ended, "at") - jint(accepted, "at"), 0),
        .error_type = jstr(error, "code"),
        .error = content ? jget(error, "message") : NULL,
    };
    return span_new(state, &span, attributes);
}

static void describe_tool(const json_t *step, bool content, Span *span, json_t *attributes) {
    span->operation = "execute_tool";
    span->subject = jstr(step, "name");
    span->kind = KIND_INTERNAL;
    span->error_type = jget(step, "error") ? "tool_error" : NULL;
    jset(attributes, "gen_ai.tool.name", cut(jget(step, "name")));
    jset(attributes, "gen_ai.tool.call.id", json_incref(jget(step, "id")));
    jset(attributes, "gen_ai.tool.call.arguments", content ? cut(jget(step, "arguments")) : NULL);
    jset(attributes, "gen_ai.tool.call.result", content ? cut(jget(step, "result")) : NULL);
}

static void describe_model_call(const json_t *step, bool content, Span *span, json_t *attributes) {
    add_model(attributes, jstr(step, "name"));
    add_usage(attributes, jget(step, "usage"));
    jset(attributes, "agentd.purpose", json_incref(jget(step, "purpose")));
    span->operation = "chat";
    span->subject = jstr(attributes, "gen_ai.request.model");
    span->kind = KIND_CLIENT;
    span->error_type = jget(step, "error") ? "model_error" : NULL;
    if (content)
        jset(attributes, "gen_ai.output.messages", messages_of("assistant", jget(step, "text"), "stop"));
}

static json_t *span_of_step(const RunState *state, const json_t *step, bool content) {
    Id hash = id_hash_text(jstr(step, "id"));
    Span span = {.id = span_of(hash.text),
                 .parent = span_of(state_trace_id(state)),
                 .at = jint(step, "at"),
                 .duration_ms = jint(step, "duration_ms"),
                 .error = content ? jget(step, "error") : NULL};
    AUTO(json_t) attributes = json_object();
    (jstr_is(step, "kind", "tool") ? describe_tool : describe_model_call)(step, content, &span, attributes);
    return span_new(state, &span, attributes);
}

json_t *otlp_spans_of_run(const RunState *state, bool content) {
    Spans spans = {0};
    EACH_ITEM(state->records, record) {
        AUTO(json_t) events = jstr_is(record, "type", "relay") ? NULL : events_of_record(state, record_index);
        EACH_ITEM(events, event)
            if (jstr_is(event, "trace_id", state_trace_id(state)))
                spans_take(&spans, event);
    }
    AUTO(json_t) steps = spans_finish(&spans, state_trace_id(state), jint(state->ended, "at"));
    json_t *all = json_pack("[o]", span_of_run(state, content));
    EACH_ITEM(steps, step)
        if (!jstr_is(step, "kind", "question") && !jstr_is(step, "kind", "hook"))
            json_array_append_new(all, span_of_step(state, step, content));
    return all;
}
