/* tools/call */
#include "agentd/adapters/adapter.h"
#include "agentd/adapters/mcp/server.h"
#include "agentd/api/answer.h"
#include "agentd/api/feed.h"
#include "lib/net/jsonrpc.h"
#include "lib/net/sse.h"

enum { WRITING_NEWS_MS = 2000 };

typedef struct {
    Op op;
    Request *request;
    const json_t *params;
    Run *run;
    bool is_answered;
    bool asks_in_stream; /* as an older client is asked, while its call stays open */
    json_t *asked;       /* question id to key */
    int64_t progress;
    uint64_t progress_ms;
} Call;

/* An older client cancels by a call's id, in another request, even after it has hung up. */
typedef struct {
    Op op;
    Run *run;
    char *name;
} Cancellable;
static Map cancellables;

static char *name_of_call(const Request *request, const json_t *id) {
    const char *session = exchange_header(request->exchange, "Mcp-Session-Id");
    AUTO(char) id_text = session && id ? json_compact(id) : NULL;
    return id_text ? xformat("%s\n%s\n%s", request->caller.name, session, id_text) : NULL;
}

static void cancellable_clear(void *user) {
    Cancellable *self = user;
    if (map_get(&cancellables, self->name) == self)
        map_remove(&cancellables, self->name);
    if (!json_object_size(cancellables.table))
        map_clear(&cancellables);
    free(self->name);
}

/* It ends with the run's other work. */
static void make_cancellable(const Call *call) {
    static const OpType type = {.size = sizeof(Cancellable), .clear = cancellable_clear};
    char *name = call->run->is_live ? name_of_call(call->request, jget(call->request->body, "id")) : NULL;
    if (!name)
        return;
    Cancellable *self = op_new(&type, (Then){.parent = &call->run->op});
    self->run = call->run;
    self->name = name;
    map_put(&cancellables, name, self);
}

void mcp_cancel_call(const Request *request, const json_t *id) {
    AUTO(char) name = name_of_call(request, id);
    const Cancellable *found = name ? map_get(&cancellables, name) : NULL;
    adapter_abandon(request, found ? found->run : NULL);
}

/* Takes `text`. */
static json_t *tool_result(json_t *text, const json_t *run, bool is_error) {
    return json_pack("{s:[{s:s, s:o}], s:O*, s:b}", "content", "type", "text", "text", text,
                     "structuredContent", run, "isError", is_error);
}

/* Takes `err`. */
static json_t *tool_failure(Error *err, const json_t *run) {
    AUTO(Error) owned = err;
    AUTO(json_t) told = error_to_json(err);
    const char *remedy = jstr(told, "remedy");
    return tool_result(json_textf("%s%s%s", jstr(told, "message"), remedy ? "\ntry: " : "", remedy ?: ""),
                       run, true);
}

/* The state is only a pointer: whoever sends it back must have the right to the run. */
static json_t *input_required(const json_t *run) {
    json_t *requests = json_object();
    EACH_ITEM(jget(run, "questions"), question) {
        AUTO(char) key = NULL;
        json_t *form = mcp_question_form(question, &key);
        jset(requests, key, json_pack("{s:s, s:o}", "method", "elicitation/create", "params", form));
    }
    return json_pack("{s:s, s:o, s:O}", "resultType", "input_required", "inputRequests", requests,
                     "requestState", jget(run, "trace_id"));
}

static json_t *response_for(Call *self, const json_t *run) {
    self->is_answered = true;
    bool can_ask =
        jstr_is(run, "status", "waiting") && mcp_is_modern(self->request) && mcp_can_ask(self->request);
    return mcp_result(self->request, jstr_is(run, "status", "completed")
                                         ? tool_result(json_incref(jget(run, "result")), run, false)
                                     : can_ask ? input_required(run)
                                               : tool_failure(adapter_failure(run), run));
}

/* Takes `params`. */
static void send_message(Buf *out, const char *id, const char *method, json_t *params) {
    AUTO(json_t) message =
        json_pack("{s:s, s:s*, s:s, s:o}", "jsonrpc", "2.0", "id", id, "method", method, "params", params);
    sse_add(out, NULL, message);
}

static json_t *progress_token(const Call *self) {
    return jget(jget(self->params, "_meta"), "progressToken");
}

/* Progress also keeps a client's time limit from running out during a long reply. */
static void report_progress(Call *self, const json_t *event, Buf *out) {
    bool writes_on = jget(event, "delta") && clock_monotonic_ms() - self->progress_ms >= WRITING_NEWS_MS;
    AUTO(char) news = feed_describe(event)
                          ?: writes_on ? xformat("%s is writing", jstr(event, "agent"))
                                       : NULL;
    if (!news)
        return;
    self->progress_ms = clock_monotonic_ms();
    send_message(out, NULL, "notifications/progress",
                 json_pack("{s:O, s:I, s:s}", "progressToken", progress_token(self), "progress",
                           (json_int_t)++self->progress, "message", news));
}

static void follow_questions(Call *self, const json_t *event, Buf *out) {
    const json_t *value = jget(event, "value");
    const char *id = jstr_or(value, "id", "");
    if (jstr_is(event, "name", "question") && jget(self->run->state.questions, id)) {
        AUTO(char) key = NULL;
        json_t *form = mcp_question_form(value, &key);
        send_message(out, key, "elicitation/create", form);
        jset(self->asked, id, json_string(key));
    } else if (jstr_is(event, "name", "answer") && jget(self->asked, id)) {
        /* It may have been settled elsewhere; a client that did answer ignores this. */
        send_message(out, NULL, "notifications/cancelled",
                     json_pack("{s:O}", "requestId", jget(self->asked, id)));
    }
}

static bool translate(const json_t *event, const char *id, Buf *out, void *user) {
    Call *self = user;
    if (progress_token(self))
        report_progress(self, event, out);
    if (self->asks_in_stream)
        follow_questions(self, event, out);
    return true;
}

static void conclude(const Run *run, Buf *out, void *user) {
    AUTO(json_t) object = run_object(&run->state);
    AUTO(json_t) response = response_for(user, object);
    sse_add(out, NULL, response);
}

static void answered(Error *err, json_t *object, void *user) {
    Call *self = user;
    op_finish(&self->op, err, err ? NULL : response_for(self, object));
    json_decref(object);
}

static void follow(Call *self) {
    Request *request = self->request;
    bool is_legacy = !mcp_is_modern(request);
    bool may_stream = strcasestr(exchange_header(request->exchange, "Accept") ?: "", "text/event-stream");
    if (is_legacy)
        make_cancellable(self);
    self->asks_in_stream = may_stream && is_legacy && mcp_can_ask(request);
    self->asked = self->asks_in_stream ? json_object() : NULL;
    if (self->asks_in_stream || (may_stream && progress_token(self)))
        feed_start(request, self->run, &(Feed){translate, conclude, .stops_to_ask = !self->asks_in_stream},
                   THEN(self, op_forward));
    else
        answer_object_start(self->run, run_has_ended_or_waits, THEN(self, answered));
}

/* What the calling model can act on is a result, not an error of the protocol. */
static void entered(Error *err, json_t *nothing, void *user) {
    Call *self = user;
    json_decref(nothing);
    if (op_stopped(&self->op))
        op_finish(&self->op, err, NULL);
    else if (err)
        op_finish(&self->op, NULL, mcp_result(self->request, tool_failure(err, NULL)));
    else
        follow(self);
}

static void enter(Call *self) {
    const json_t *arguments = jget(self->params, "arguments");
    EACH_MEMBER(arguments, key, value)
        if (!text_is(key, "message") && !text_is(key, "thread_id")) {
            entered(
                error_new(ERR_INVALID, "there is no argument \"%s\"; they are message and thread_id", key),
                NULL, self);
            return;
        }
    const char *waiting_run = jstr(self->params, "requestState");
    AUTO(json_t) body = json_object();
    jset(body, "message", json_incref(jget(arguments, "message")));
    jset(body, "thread_id", json_incref(jget(arguments, "thread_id")));
    jset(body, "traceparent", json_incref(jget(jget(self->params, "_meta"), "traceparent")));
    AUTO(json_t) answers = waiting_run ? json_object() : NULL;
    EACH_MEMBER(answers ? jget(self->params, "inputResponses") : NULL, key, response)
        mcp_question_add_answer(answers, key, response);
    if (mcp_is_modern(self->request))
        exchange_watch_hangup(self->request->exchange);
    adapter_enter_start(self->request, &(AdapterRequest){answers, waiting_run, .body = body}, &self->run,
                        THEN(self, entered));
}

static void call_clear(void *user) {
    Call *self = user;
    if (!self->is_answered && mcp_is_modern(self->request))
        adapter_abandon(self->request, self->run);
    run_release(self->run);
    json_decref(self->asked);
}

static Error *choose_tool(Request *request, const json_t *params) {
    const char *name = jstr(params, "name");
    if (!name)
        return error_new(ERR_INVALID, "tools/call needs a \"name\"");
    Error *err = adapter_choose_agent(request, name);
    if (!err && !text_is(name, adapter_agent(request)))
        return error_new(ERR_NOT_FOUND, "the only tool at this address is %s", adapter_agent(request));
    return err;
}

Op *mcp_serve_call_start(Request *request, Then then) {
    static const OpType type = {.size = sizeof(Call), .clear = call_clear};
    const json_t *params = jget(request->body, "params");
    AUTO(Error) err = choose_tool(request, params);
    if (error_is(err, ERR_FORBIDDEN))
        request_note_refusal(request, err->message);
    if (err)
        return op_return(NULL, mcp_error(request, JSONRPC_BAD_PARAMS, err->message), then);
    Call *self = op_new(&type, then);
    self->request = request;
    self->params = params;
    enter(self);
    return &self->op;
}
