/* A run's events as A2A updates. Its answer is one artifact, which each new message of the agent replaces,
 * since only the last turns out to be the answer. */
#include "agentd/adapters/a2a/call.h"
#include "agentd/api/answer.h"
#include "agentd/api/feed.h"
#include "lib/net/sse.h"

/* Takes `object`. */
static void add(const Call *call, Buf *out, A2aKind kind, json_t *object) {
    if (kind != A2A_TASK) {
        jset(object, "taskId", json_string(call->run->trace_id));
        jset(object, "contextId", json_string(state_thread_id(&call->run->state)));
    }
    AUTO(json_t) response = call_response(call, a2a_wrap(kind, object, call->legacy));
    sse_add(out, NULL, response);
}

/* Takes `status`. */
static void add_status(const Call *call, Buf *out, json_t *status, bool is_last) {
    add(call, out, A2A_STATUS_UPDATE,
        json_pack("{s:o, s:o*}", "status", status, "final", call->legacy ? json_boolean(is_last) : NULL));
}

static void add_text(Call *call, Buf *out, const char *text, size_t length, bool append, bool is_last) {
    if (!append)
        buf_resize(&call->sent, 0);
    buf_add(&call->sent, text, length);
    add(call, out, A2A_ARTIFACT_UPDATE,
        json_pack("{s:o, s:b, s:b}", "artifact", task_artifact(json_textn(text, length), call->legacy),
                  "append", append, "lastChunk", is_last));
}

static void add_delta(Call *call, Buf *out, const json_t *event) {
    bool goes_on = jstr_is(event, "messageId", call->message_id);
    if (!goes_on) {
        free(call->message_id);
        call->message_id = xstrdup(jstr(event, "messageId"));
    }
    add_text(call, out, jstr_or(event, "delta", ""), json_string_length(jget(event, "delta")), goes_on,
             false);
}

static void add_progress(const Call *call, Buf *out, const json_t *event, const char *id) {
    AUTO(char) news = feed_describe(event);
    if (!news || json_object_size(call->run->state.questions))
        return;
    json_t *ids = json_pack("{s:o}", "messageId", json_textf("%s-%s", call->run->trace_id, id ?: "notice"));
    add_status(call, out,
               json_pack("{s:s, s:o}", "state", a2a_state_name(A2A_WORKING, call->legacy), "message",
                         a2a_message(true, json_text(news), ids, call->legacy)),
               false);
}

static void add_present_status(const Call *call, Buf *out, bool is_last) {
    AUTO(json_t) object = run_object(&call->run->state);
    add_status(call, out, task_status(object, call->run->state.records, call->legacy), is_last);
}

static bool translate(const json_t *event, const char *id, Buf *out, void *user) {
    Call *call = user;
    if (jstr_is(event, "type", "TEXT_MESSAGE_CONTENT")) {
        if (feed_is_voice(call->run, event))
            add_delta(call, out, event);
    } else if (jstr_is(event, "name", "discard")) {
        if (jstr_is(jget(event, "value"), "messageId", call->message_id))
            add_text(call, out, "", 0, false, false);
    } else if (jstr_is(event, "name", "question") || jstr_is(event, "name", "answer")) {
        if (call->method == A2A_SUBSCRIBE && !call->run->state.ended)
            add_present_status(call, out, false);
    } else {
        add_progress(call, out, event, id);
    }
    return true;
}

static void introduce(Buf *out, void *user) {
    Call *call = user;
    add(call, out, A2A_TASK, MOVE(call->opening));
}

static void conclude(const Run *run, Buf *out, void *user) {
    Call *call = user;
    const json_t *result = jget(run->state.ended, "result");
    size_t length = json_string_length(result);
    if (length || (result && call->message_id)) {
        bool was_sent =
            length == call->sent.length && !memcmp(buf_text(&call->sent), json_string_value(result), length);
        add_text(call, out, json_string_value(result), was_sent ? 0 : length, was_sent, true);
    }
    add_present_status(call, out, true);
}

typedef struct {
    Op op;
    Call *call;
    size_t place; /* the count of records that the opening task stands on */
} Opening;

static void task_saved(Error *err, json_t *taken, void *user) {
    AUTO(json_t) object = taken;
    Opening *opening = user;
    Call *call = opening->call;
    op_finish(&opening->op, NULL, NULL);
    if (!call_has_run(call, err))
        return;
    call->opening = task_of(call, object, call->run->state.records);
    AUTO(char) after = xformat("%zu.0", opening->place);
    Feed feed = {.introduce = introduce,
                 .translate = translate,
                 .conclude = conclude,
                 .after = after,
                 .stops_to_ask = call->method != A2A_SUBSCRIBE};
    feed_start(call->request, call->run, &feed, THEN(call, op_forward));
}

void stream_serve(Call *call) {
    static const OpType type = {.size = sizeof(Opening)};
    Opening *opening = op_new(&type, (Then){.parent = &call->op});
    opening->call = call;
    opening->place = json_array_size(call->run->state.records);
    answer_object_start(call->run, run_exists, THEN(opening, task_saved));
}
