#include "agentd/run/spans.h"

#include "agentd/run/state.h"

static json_t *attempt_of(Spans *spans) {
    return spans->attempt = spans->attempt ?: json_object();
}

/* Takes `span`, and lends it back. */
static json_t *begin(Spans *spans, json_t *span, const char *kind, const json_t *name, int64_t at) {
    jset(span, "kind", json_string_nocheck(kind));
    jset(span, "name", json_share(name) ?: json_string_nocheck(kind));
    jset(span, "status", json_string_nocheck("running"));
    jset(span, "at", json_integer(at));
    spans->list = spans->list ?: json_array();
    json_array_append_new(spans->list, span);
    return span;
}

/* It failed if there is an `error`. */
static void end(json_t *span, int64_t at, const json_t *error) {
    jset(span, "status", json_string_nocheck(error ? "failed" : "completed"));
    jset(span, "duration_ms", json_integer(MAX(at - jint(span, "at"), 0)));
    jset(span, "error", json_share(error));
}

static json_t *begin_attempt(Spans *spans, const char *kind, const json_t *model, int64_t at) {
    return begin(spans, MOVE(spans->attempt) ?: json_object(), kind, model ?: spans->model, at);
}

/* A failed attempt's usage has no duration, and comes before the event that tells of the failure. */
static void take_usage(Spans *spans, const json_t *value, int64_t at) {
    Usage usage = {0};
    AUTO(ModelUsage) call = model_usage_from_json(value);
    usage_add(&usage, call);
    jset(attempt_of(spans), "usage", usage_to_json(&usage));
    if (!jget(value, "duration_ms"))
        return;
    /* The duration covers the attempts before it, too. */
    int64_t began = MIN(MAX(at - jint(value, "duration_ms"), spans->asking_since), at);
    json_t *span = begin_attempt(spans, "model", jget(value, "model"), began);
    end(span, at, NULL);
    jset(span, "purpose", json_incref(jget(value, "purpose")));
    spans->asking_since = jget(value, "purpose") && spans->asking_since ? at : 0;
    if (!jget(value, "purpose") && jget(value, "model")) {
        json_decref(spans->model);
        spans->model = json_incref(jget(value, "model"));
    }
}

/* The stages that are model calls have their spans already. */
static void take_stage(Spans *spans, const json_t *value, int64_t at) {
    json_t *last = json_array_get(spans->list, json_array_size(spans->list) - 1);
    if (jstr_is(last, "purpose", jstr(value, "name"))) {
        jset(last, "text", json_incref(jget(value, "summary")));
        return;
    }
    AUTO(json_t) error = jbool(value, "failed") ? json_text(jstr_or(value, "summary", "it failed")) : NULL;
    json_t *span = begin(spans, json_object(), "hook", jget(value, "name"), at - jint(value, "duration_ms"));
    end(span, at, error);
    jset(span, "text", error ? NULL : json_incref(jget(value, "summary")));
    spans->asking_since = spans->asking_since ? at : 0;
}

static void take_retry(Spans *spans, const json_t *value, int64_t at) {
    json_t *span = begin_attempt(spans, "retry", jget(value, "model"), MIN(spans->asking_since ?: at, at));
    end(span, at, jget(value, "error"));
    jset(span, "delay_ms", json_incref(jget(value, "delay_ms")));
    spans->asking_since = at + jint(value, "delay_ms");
}

static json_t *open_span(Spans *spans, const char *id, const char *kind, const json_t *name, int64_t at) {
    json_t *span = begin(spans, json_pack("{s:s}", "id", id ?: ""), kind, name, at);
    spans->open = spans->open ?: json_object();
    json_object_set(spans->open, id, span);
    return span;
}

static json_t *close_span(Spans *spans, const char *id, int64_t at, const json_t *error) {
    json_t *span = id ? jget(spans->open, id) : NULL;
    if (span) {
        end(span, at, error);
        json_object_del(spans->open, id);
    }
    return span;
}

static void take_answer(Spans *spans, const json_t *value, int64_t at) {
    AUTO(json_t) error =
        jbool(value, "approve") ? NULL : json_string(jget(value, "by") ? "refused" : "withdrawn");
    jset(close_span(spans, jstr(value, "id"), at, error), "by", json_incref(jget(value, "by")));
}

static void take_custom(Spans *spans, const char *name, const json_t *value, int64_t at) {
    if (text_is(name, "usage"))
        take_usage(spans, value, at);
    else if (text_is(name, "retry"))
        take_retry(spans, value, at);
    else if (text_is(name, "stage"))
        take_stage(spans, value, at);
    else if (text_is(name, "question"))
        jset(open_span(spans, jstr(value, "id"), "question", jget(value, "tool"), at), "text",
             json_incref(jget(value, "message")));
    else if (text_is(name, "answer"))
        take_answer(spans, value, at);
    else if (jstr_is(value, "code", "compacted"))
        spans->asking_since = at;
}

static void take_result(Spans *spans, const json_t *event, int64_t at) {
    json_t *content = jget(event, "content");
    spans->tool_failed = jbool(event, "failed");
    json_t *span = close_span(spans, jstr(event, "toolCallId"), at, spans->tool_failed ? content : NULL);
    jset(span, "result", spans->tool_failed ? NULL : json_incref(content));
    if (!json_object_size(spans->open))
        spans->asking_since = at;
}

/* No event starts a model call, so whether a failure fell within one is told by what came before it. */
static bool failed_in_model_call(const Spans *spans, const char *code) {
    bool was_stopped = text_is(code, "cancelled") || text_is(code, "timeout");
    return spans->attempt || (spans->asking_since && !text_after(code, "max_") &&
                              !text_is(code, "unreachable") && !(was_stopped && spans->tool_failed));
}

static void take_end(Spans *spans, const json_t *event, int64_t at) {
    const json_t *error = jget(event, "message");
    if (error && failed_in_model_call(spans, jstr(event, "code")))
        end(begin_attempt(spans, "model", NULL, MIN(spans->asking_since ?: at, at)), at, error);
    EACH_MEMBER(spans->open, id, span)
        end(span, at, error);
    json_object_clear(spans->open);
    spans->asking_since = 0;
}

void spans_take(Spans *spans, const json_t *event) {
    const char *type = jstr(event, "type"), *call = jstr_or(event, "toolCallId", "");
    int64_t at = jint_or(event, "timestamp", spans->last_at);
    if (text_is(type, "CUSTOM")) {
        take_custom(spans, jstr(event, "name"), jget(event, "value"), at);
    } else if (text_is(type, "MESSAGE")) {
        jset(attempt_of(spans), *jstr_or(event, "messageId", "") == REASONING_MARK ? "reasoning" : "text",
             json_incref(jget(event, "text")));
    } else if (text_is(type, "TOOL_CALL_START")) {
        open_span(spans, call, "tool", jget(event, "toolCallName"), at);
    } else if (text_is(type, "TOOL_CALL_ARGS")) {
        jset(jget(spans->open, call), "arguments", json_incref(jget(event, "delta")));
    } else if (text_is(type, "TOOL_CALL_RESULT")) {
        take_result(spans, event, at);
    } else if (text_is(type, "STEP_STARTED")) {
        spans->asking_since = 0;
    } else if (text_is(type, "RUN_STARTED") && !spans->model) {
        spans->model = json_incref(jget(jget(event, "run"), "model"));
        spans->asking_since = at;
    } else if (text_is(type, "RUN_FINISHED") || text_is(type, "RUN_ERROR")) {
        take_end(spans, event, at);
    }
    if (!text_is(type, "RUN_ERROR")) /* which may be its parent's, long after it was last heard */
        spans->last_at = at;
}

json_t *spans_finish(Spans *spans, const char *trace_id, int64_t now) {
    if (spans->asking_since)
        begin_attempt(spans, "model", NULL, MIN(spans->asking_since, now));
    json_t *list = spans->list ?: json_array();
    EACH_ITEM(list, span) {
        if (!jget(span, "id"))
            jset(span, "id", json_textf("%s.%zu", trace_id, span_index));
        if (!jget(span, "duration_ms"))
            jset(span, "duration_ms", json_integer(MAX(now - jint(span, "at"), 0)));
    }
    json_decref(spans->open);
    json_decref(spans->attempt);
    json_decref(spans->model);
    *spans = (Spans){0};
    return list;
}
