#include "agentd/run/config.h"
#include "agentd/run/state.h"
#include "lib/base/redact.h"

enum { MESSAGE_PREVIEW_BYTES = 200 };

static void put(json_t *object, const char *key, const json_t *value) {
    json_object_set_nocheck(object, key, (json_t *)value ?: json_null());
}

static json_t *preview(const json_t *message) {
    /* Redacted before it is cut, so that no part of a secret shows. */
    const char *text = json_string_value(message);
    size_t length = json_string_length(message), read = MIN(length, 16 * KIB);
    AUTO_BUF clean = {0};
    redact_add(&clean, text, read, read < length);
    return json_textn(buf_text(&clean), text_cut(clean.data, clean.length, MESSAGE_PREVIEW_BYTES));
}

json_t *run_object_of_records(const json_t *accepted, const json_t *ended) {
    json_t *object = json_object(), *trace_id = jget(accepted, "trace_id");
    jset(object, "status", json_share(jget(ended, "status")) ?: json_string_nocheck("running"));
    jset(object, "result", json_share(jget(ended, "result")) ?: json_string_nocheck(""));
    jset(object, "agent", json_string_nocheck(config_agent_name()));
    put(object, "thread_id", jget(accepted, "thread_id") ?: trace_id);
    put(object, "trace_id", trace_id);
    put(object, "parent_trace_id", jget(accepted, "parent_trace_id"));
    put(object, "root_trace_id", jget(accepted, "root_trace_id") ?: trace_id);
    jset(object, "usage", json_share(jget(ended, "usage")) ?: usage_to_json(&(Usage){0}));
    put(object, "error", jget(ended, "error"));
    jset(object, "questions", json_array());
    jset(object, "message", preview(jget(accepted, "message")));
    put(object, "model", jget(ended, "model") ?: jget(accepted, "model"));
    put(object, "caller", jget(accepted, "caller"));
    jset(object, "started_at", json_string_nocheck(time_text(jint(accepted, "at")).text));
    jset(object, "duration_ms", json_integer(ended ? jint(ended, "at") - jint(accepted, "at") : 0));
    jset(object, "scripted", json_share(jget(ended, "scripted") ?: jget(accepted, "scripted")));
    jset(object, "missing_tools", json_share(jget(ended, "missing_tools")));
    return object;
}

json_t *run_object(const RunState *state) {
    json_t *object = run_object_of_records(state->accepted, state->ended);
    if (state->ended && state->ended_place + 1 == json_array_size(state->records) && !state->running_children)
        return object;
    jset(object, "usage", usage_to_json(&state->usage));
    EACH_MEMBER(state->questions, id, question)
        json_array_append(jget(object, "questions"), question);
    if (state->ended)
        return object;
    jset(object, "status", json_string_nocheck(state_status(state)));
    jset(object, "result", redact_json(state->text));
    jset(object, "duration_ms", json_integer(clock_unix_ms() - jint(state->accepted, "at")));
    jset(object, "scripted", state->scripted ? json_true() : NULL);
    jset(object, "missing_tools", json_share(state->missing_tools));
    return object;
}
