#include "agentd/run/events.h"

#include "agentd/run/config.h"
#include "agentd/run/thread.h"
#include "lib/base/redact.h"

json_t *event_new(const char *type, const char *agent, const char *trace_id, json_t *fields) {
    json_t *event = json_object();
    jset(event, "type", json_string_nocheck(type));
    json_object_update_new(event, fields);
    jset(event, "agent", json_string_nocheck(agent));
    jset(event, "trace_id", json_string_nocheck(trace_id));
    return event;
}

json_t *event_custom(const char *name, const char *agent, const char *trace_id, json_t *value) {
    return event_new("CUSTOM", agent, trace_id, json_pack("{s:s, s:o}", "name", name, "value", value));
}

json_t *event_of_end(const json_t *run) {
    const json_t *error = jget(run, "error");
    json_t *fields =
        error ? json_pack("{s:O, s:O}", "message", jget(error, "message"), "code", jget(error, "code"))
              : json_pack("{s:O, s:O, s:O}", "threadId", jget(run, "thread_id"), "runId",
                          jget(run, "trace_id"), "result", jget(run, "result"));
    jset(fields, "run", json_share(run));
    return event_new(error ? "RUN_ERROR" : "RUN_FINISHED", jstr(run, "agent"), jstr(run, "trace_id"), fields);
}

char *event_call_id(const RunState *state, size_t place, size_t index) {
    return xformat("%s-%zu-%zu", state_trace_id(state), place, index);
}

typedef struct {
    const RunState *state;
    const json_t *record;
    size_t place;
    json_t *events;
} Source;

static void add(const Source *from, const char *type, json_t *fields) {
    json_array_append_new(from->events,
                          event_new(type, config_agent_name(), state_trace_id(from->state), fields));
}

static void add_custom(const Source *from, const char *name, json_t *value) {
    json_array_append_new(from->events,
                          event_custom(name, config_agent_name(), state_trace_id(from->state), value));
}

static void of_accepted(const Source *from) {
    json_t *run = run_object_of_records(from->record, NULL);
    add(from, "RUN_STARTED",
        json_pack("{s:O, s:O, s:O*, s:o}", "threadId", jget(run, "thread_id"), "runId", jget(run, "trace_id"),
                  "parentRunId", jget(run, "parent_trace_id"), "run", run));
}

static void add_usage(const Source *from, const json_t *usage) {
    if (!usage)
        return;
    json_t *value = json_copy((json_t *)usage);
    jset(value, "duration_ms", json_incref(jget(from->record, "duration_ms")));
    add_custom(from, "usage", value);
}

static void add_call(const Source *from, const json_t *call, size_t index) {
    AUTO(char) id = event_call_id(from->state, from->place, index);
    AUTO(json_t) arguments = redact_json(jget(call, "arguments"));
    AUTO(char) text = json_compact(arguments);
    add(from, "TOOL_CALL_START",
        json_pack("{s:s, s:o}", "toolCallId", id, "toolCallName", redact_text(jstr_or(call, "name", ""))));
    add(from, "TOOL_CALL_ARGS", json_pack("{s:s, s:s}", "toolCallId", id, "delta", text));
    add(from, "TOOL_CALL_END", json_pack("{s:s}", "toolCallId", id));
}

static void of_reply(const Source *from) {
    const json_t *message = jget(from->record, "message");
    EACH_MEMBER(jget(from->record, "ids"), kind, id)
        add(from, "MESSAGE",
            json_pack("{s:O, s:o}", "messageId", id, "text", redact_json(jget(message, kind))));
    add_usage(from, jget(message, "usage"));
    EACH_ITEM(jget(message, "calls"), call)
        add_call(from, call, call_index);
    if (jstr_is(message, "role", "compaction"))
        add_custom(from, "notice",
                   json_pack("{s:s, s:s}", "code", "compacted", "message",
                             "earlier messages were compacted to fit the model's context"));
}

static void of_retry(const Source *from) {
    AUTO(json_t) retry = json_copy(jget(from->record, "retry"));
    add_usage(from, jget(retry, "usage"));
    json_object_del(retry, "usage");
    if (json_object_size(retry)) /* the last attempt's record holds only what it cost */
        add_custom(from, "retry", json_incref(retry));
}

static void of_call_ended(const Source *from) {
    const json_t *record = from->record;
    AUTO(char) id = event_call_id(from->state, (size_t)jint(record, "reply"), (size_t)jint(record, "call"));
    add(from, "TOOL_CALL_RESULT",
        json_pack("{s:o, s:s, s:O, s:b}", "messageId", json_textf("%s-result", id), "toolCallId", id,
                  "content", jget(record, "text"), "failed", jbool(record, "failed")));
}

static void of_aside(const Source *from) {
    add_usage(from, jget(from->record, "usage"));
}

static void of_stage(const Source *from) {
    const json_t *record = from->record, *outcome = jget(record, "outcome");
    if (jbool(outcome, "silent"))
        return;
    add_custom(from, "stage",
               json_pack("{s:O, s:O*, s:b, s:O, s:O*}", "name", jget(record, "stage"), "summary",
                         jget(outcome, "summary"), "failed",
                         jbool(outcome, "failed") || jget(outcome, "error"), "duration_ms",
                         jget(record, "duration_ms"), "toolCallId", jget(record, "call_id")));
}

static void of_question(const Source *from) {
    add_custom(from, "question", json_incref(jget(from->record, "question")));
}

static void of_answer(const Source *from) {
    const json_t *record = from->record;
    add_custom(from, "answer",
               json_pack("{s:O, s:O*, s:O*}", "id", jget(record, "id"), "approve", jget(record, "approve"),
                         "by", jget(record, "by")));
}

/* A tool's handoff has its call's id as its key, or as the start of it. */
static json_t *call_of_handoff(const Source *from) {
    const char *key = jstr(from->record, "key"), *rest = text_after(key, state_trace_id(from->state));
    for (int parts = 0; rest && *rest && parts < 2; parts++)
        rest = strchrnul(rest + 1, '-');
    return rest ? json_textn(key, (size_t)(rest - key)) : NULL;
}

static void of_child_started(const Source *from) {
    add(from, "STEP_STARTED",
        json_pack("{s:O, s:O, s:o*}", "stepName", jget(from->record, "agent"), "child_trace_id",
                  jget(from->record, "child"), "toolCallId", call_of_handoff(from)));
}

static void of_relay(const Source *from) {
    json_array_append(from->events, jget(from->record, "event"));
}

static void of_child_ended(const Source *from) {
    const json_t *record = from->record, *error = jget(record, "error");
    const Child *child = map_get(&from->state->children_by_key, jstr(record, "child"));
    const char *status = jstr(jget(jget(record, "event"), "run"), "status")
                             ?: jstr_is(error, "code", "cancelled") ? "cancelled"
                                                                    : "failed";
    of_relay(from);
    add(from, "STEP_FINISHED",
        json_pack("{s:s, s:s, s:s}", "stepName", child->agent, "child_trace_id", child->trace_id, "status",
                  status));
}

static void of_allowance(const Source *from) {
    add_custom(from, "allowance", json_pack("{s:O}", "place", jget(from->record, "place")));
}

static void of_notice(const Source *from) {
    add_custom(from, "notice", json_incref(jget(from->record, "notice")));
}

static void of_ended(const Source *from) {
    const RunState *state = from->state;
    AUTO(json_t) run = run_object_of_records(state->accepted, from->record);
    json_t *event = event_of_end(run);
    if (jget(state->accepted, "conversation") && !jbool(from->record, "forgotten")) {
        jset(event, "conversation", thread_additions(state));
        jset(event, "handoff_to", jget(run, "error") ? NULL : json_text(state->owner));
    }
    json_array_append_new(from->events, event);
}

static const struct {
    const char *type;
    void (*give)(const Source *from);
} sources[] = {
    {"accepted", of_accepted},
    {"reply", of_reply},
    {"ended", of_ended},
    {"relay", of_relay},
    {"retry", of_retry},
    {"call_ended", of_call_ended},
    {"question", of_question},
    {"answer", of_answer},
    {"child_started", of_child_started},
    {"child_ended", of_child_ended},
    {"allowance", of_allowance},
    {"notice", of_notice},
    {"aside", of_aside},
    {"stage", of_stage},
};

json_t *events_of_record(const RunState *state, size_t place) {
    Source from = {state, json_array_get(state->records, place), place, json_array()};
    for (size_t i = 0; i < COUNT(sources); i++)
        if (jstr_is(from.record, "type", sources[i].type))
            sources[i].give(&from);
    EACH_ITEM(from.events, event)
        if (!jget(event, "timestamp"))
            jset(event, "timestamp", json_incref(jget(from.record, "at")));
    return from.events;
}
