/* A run as an A2A task. */
#include "agentd/adapters/a2a/call.h"
#include "lib/base/redact.h"

A2aState task_state(const char *status) {
    return text_is(status, "completed")   ? A2A_COMPLETED
           : text_is(status, "running")   ? A2A_WORKING
           : text_is(status, "waiting")   ? A2A_INPUT_REQUIRED
           : text_is(status, "cancelled") ? A2A_CANCELED
                                          : A2A_FAILED;
}

/* Takes `id` and `text`. */
static json_t *message_of(const json_t *object, bool from_agent, json_t *id, json_t *text, bool legacy) {
    json_t *ids = json_object();
    jset(ids, "messageId", id);
    jset(ids, "taskId", json_incref(jget(object, "trace_id")));
    jset(ids, "contextId", json_incref(jget(object, "thread_id")));
    return a2a_message(from_agent, text, ids, legacy);
}

/* Several questions are put one at a time. */
static json_t *status_message(const json_t *object, bool legacy) {
    json_t *question = json_array_get(jget(object, "questions"), 0), *error = jget(object, "error"), *message;
    if (error) {
        message = message_of(object, true, json_textf("%s-end", jstr(object, "trace_id")),
                             json_incref(jget(error, "message")), legacy);
        jset(message, "metadata", json_pack("{s:O}", "error", error));
        return message;
    }
    if (!jstr_is(object, "status", "waiting"))
        return NULL;
    AUTO(char) text = adapter_question_text(question);
    message = message_of(
        object, true, json_incref(jget(question, "id")),
        json_textf("%s%s", text, jstr_is(question, "kind", "approval") ? "\nAnswer yes or no." : ""), legacy);
    jset(message, "metadata", json_pack("{s:O}", "question", question));
    return message;
}

int64_t task_changed_at(const json_t *records) {
    for (size_t place = json_array_size(records); place--;) {
        const json_t *record = json_array_get(records, place);
        const char *what = jstr(jget(record, "event"), "name") ?: jstr(record, "type");
        if (!place || text_is(what, "question") || text_is(what, "answer"))
            return jint(record, "at");
    }
    return 0;
}

json_t *task_status(const json_t *object, const json_t *records, bool legacy) {
    A2aState state = task_state(jstr(object, "status"));
    int64_t at = state < A2A_COMPLETED ? task_changed_at(records)
                                       : jint(json_array_get(records, 0), "at") + jint(object, "duration_ms");
    json_t *status = json_object();
    jset(status, "state", json_string_nocheck(a2a_state_name(state, legacy)));
    jset(status, "message", status_message(object, legacy));
    jset(status, "timestamp", json_string_nocheck(time_text(at).text));
    return status;
}

json_t *task_artifact(json_t *text, bool legacy) {
    return json_pack("{s:s, s:o}", "artifactId", ANSWER_ARTIFACT, "parts", a2a_parts(text, legacy));
}

/* The client's own messages. */
static json_t *history_of(const Call *call, const json_t *object, const json_t *records) {
    json_t *history = json_array();
    EACH_ITEM(records, record)
        if (!record_index || jstr_is(record, "type", MESSAGE_RECORD))
            json_array_append_new(history,
                                  message_of(object, false,
                                             json_incref(jget(record, "key") ?: jget(object, "trace_id")),
                                             redact_json(jget(record, "message")), call->legacy));
    while (call->history_length >= 0 && json_array_size(history) > (size_t)call->history_length)
        json_array_remove(history, 0);
    return history;
}

static json_t *metadata_of(const json_t *object) {
    const json_t *usage = jget(object, "usage");
    return json_pack("{s:{s:O, s:O, s:O*}, s:O*, s:O*}", "usage", "inputTokens", jget(usage, "input_tokens"),
                     "outputTokens", jget(usage, "output_tokens"), "costUsd", jget(usage, "cost_usd"),
                     "scripted", jget(object, "scripted"), "missingTools", jget(object, "missing_tools"));
}

json_t *task_of(const Call *call, const json_t *object, const json_t *records) {
    json_t *task = json_object(), *result = jget(object, "result");
    A2aState state = task_state(jstr(object, "status"));
    jset(task, "id", json_incref(jget(object, "trace_id")));
    jset(task, "contextId", json_incref(jget(object, "thread_id")));
    jset(task, "status", task_status(object, records, call->legacy));
    if (state == A2A_COMPLETED || (state > A2A_COMPLETED && json_string_length(result)))
        jset(task, "artifacts", json_pack("[o]", task_artifact(json_incref(result), call->legacy)));
    if (call->history_length)
        jset(task, "history", history_of(call, object, records));
    jset(task, "metadata", metadata_of(object));
    return a2a_marked(A2A_TASK, task, call->legacy);
}
