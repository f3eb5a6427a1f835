/* A message starts a task, or answers the question of the task that it names. */
#include <ctype.h>

#include "agentd/adapters/a2a/call.h"
#include "agentd/api/answer.h"
#include "agentd/api/router.h"
#include "agentd/front/members.h"
#include "lib/net/jsonrpc.h"

enum { MAX_KEY_BYTES = 256, ASK_TIMEOUT_MS = 10000 };

/* In the request that the front door passes on: the answers that it has settled for it. */
#define SETTLED "settled"

static const json_t *message_of(const Call *call) {
    return jget(call->params, "message");
}

static json_t *text_of(const json_t *message) {
    AUTO_BUF text = {0};
    EACH_ITEM(jget(message, "parts"), part) {
        AUTO(json_t) alone = json_pack("[O]", part);
        AUTO_BUF piece = {0};
        a2a_add_parts(&piece, alone);
        buf_puts(&text, text.length && piece.length ? "\n\n" : "");
        buf_add(&text, buf_text(&piece), piece.length);
    }
    return json_textn(buf_text(&text), text.length);
}

/* The message's id, or a stand-in for one that cannot be an idempotency key. The caller frees it. */
static char *key_of(const json_t *message) {
    const char *id = jstr(message, "messageId");
    size_t length = json_string_length(jget(message, "messageId")), plain = 0;
    while (id[plain] >= ' ' && id[plain] <= '~')
        plain++;
    return xstrdup(plain == length && length <= MAX_KEY_BYTES ? id : id_hash(id, length).text);
}

static Error *check_message(const Call *call) {
    const json_t *message = message_of(call), *configuration = jget(call->params, "configuration");
    if (text_is_blank(jstr(message, "messageId")) || !jstr(message, "role") || a2a_is_from_agent(message) ||
        !json_array_size(jget(message, "parts")))
        return error_new(ERR_INVALID, "params.message needs a messageId, the user's role and some parts");
    if ((jget(message, "taskId") && !jstr(message, "taskId")) ||
        (jget(message, "contextId") && !jstr(message, "contextId")))
        return error_new(ERR_INVALID, "taskId and contextId must be text");
    EACH_ITEM(jget(message, "parts"), part) {
        if (a2a_part_is_file(part))
            return call_error(A2A_BAD_CONTENT_TYPE,
                              error_new(ERR_INVALID, "this agent takes text and data, not files"));
        if (!jstr(part, "text") && !jget(part, "data"))
            return error_new(ERR_INVALID, "each part needs text or data");
    }
    if (jget(configuration, "taskPushNotificationConfig") || jget(configuration, "pushNotificationConfig"))
        return call_error(A2A_NO_PUSH, error_new(ERR_INVALID, "this agent sends no push notifications"));
    return NULL;
}

static void reported(Error *err, json_t *taken, void *user) {
    AUTO(json_t) object = taken;
    Call *call = user;
    call_finish(call, err,
                err ? NULL
                    : a2a_wrap(A2A_TASK, task_of(call, object, call->run->state.records), call->legacy));
}

static void entered(Error *err, json_t *nothing, void *user) {
    Call *call = user;
    json_decref(nothing);
    if (!call_has_run(call, err))
        return;
    if (json_object_size(jget(call->rpc, SETTLED))) {
        AUTO(char) key = key_of(message_of(call));
        run_append(call->run,
                   RECORD(MESSAGE_RECORD, "s:s, s:o", "key", key, "message", text_of(message_of(call))));
    }
    const json_t *configuration = jget(call->params, "configuration");
    bool at_once =
        jbool(configuration, "returnImmediately") || json_is_false(jget(configuration, "blocking"));
    if (call->method == A2A_STREAM)
        stream_serve(call);
    else
        answer_object_start(call->run, at_once ? run_exists : run_has_ended_or_waits, THEN(call, reported));
}

static void rejoin(Call *call) {
    AdapterRequest wanted_run = {.answers = jget(call->rpc, SETTLED),
                                 .trace_id = jstr(message_of(call), "taskId")};
    adapter_enter_start(call->request, &wanted_run, &call->run, THEN(call, entered));
}

static bool is_one_of(const char *text, const char *const *words) {
    while (isspace((unsigned char)*text))
        text++;
    size_t length = strlen(text);
    while (length && (isspace((unsigned char)text[length - 1]) || strchr(".!", text[length - 1])))
        length--;
    for (; *words; words++)
        if (strlen(*words) == length && !strncasecmp(text, *words, length))
            return true;
    return false;
}

/* The body of a POST /questions/{id}. Only a plain yes approves. */
static Error *reply_to(const json_t *question, const json_t *message, json_t **out) {
    static const char *const yes[] = {"yes", "y", "approve", "approved", NULL}, *const no[] = {
                                                                                    "no", "n", "deny",
                                                                                    "denied", NULL};
    const json_t *parts = jget(message, "parts");
    json_t *data = json_array_size(parts) == 1 ? jget(json_array_get(parts, 0), "data") : NULL;
    AUTO(json_t) text = text_of(message);
    if (!jstr_is(question, "kind", "approval"))
        *out = json_pack("{s:O}", "answer", data ?: text);
    else if (json_is_object(data))
        *out = json_incref(data);
    else if (is_one_of(json_string_value(text), yes) || is_one_of(json_string_value(text), no))
        *out = json_pack("{s:b}", "approve", is_one_of(json_string_value(text), yes));
    else
        return error_new(ERR_INVALID, "this task waits for an approval: answer yes or no");
    return NULL;
}

/* A message that the task has had before answers nothing, or a second try could approve the next call. */
static Error *answers_for(const json_t *task, const json_t *message, json_t *answers) {
    const char *context = jstr(message, "contextId");
    if (!text_is_blank(context) && !jstr_is(task, "contextId", context))
        return error_new(ERR_INVALID, "the task belongs to another contextId");
    AUTO(char) key = key_of(message);
    EACH_ITEM(jget(task, "history"), earlier)
        if (earlier_index && jstr_is(earlier, "messageId", key))
            return NULL;
    const json_t *status = jget(task, "status"),
                 *question = jget(jget(jget(status, "message"), "metadata"), "question");
    if (a2a_state_of(jstr(status, "state")) >= A2A_COMPLETED)
        return call_task_ended(A2A_UNSUPPORTED);
    if (!question)
        return call_error(A2A_UNSUPPORTED,
                          error_new(ERR_CONFLICT,
                                    "the task is at work and has asked nothing; a message with its "
                                    "contextId and no taskId waits its turn"));
    json_t *reply = NULL;
    Error *err = reply_to(question, message, &reply);
    jset(answers, jstr(question, "id"), reply);
    return err;
}

/* Takes `err`. */
static void answer(Call *call, Error *err, const json_t *task) {
    jset(call->rpc, SETTLED, json_object());
    err = err ?: answers_for(task, message_of(call), jget(call->rpc, SETTLED));
    if (err || op_stopped(&call->op)) {
        call_finish(call, err, NULL);
        return;
    }
    Buf *body = exchange_body(call->request->exchange);
    buf_resize(body, 0);
    buf_json(body, call->rpc);
    rejoin(call);
}

static void own_task_found(Error *err, json_t *nothing, void *user) {
    Call *call = user;
    json_decref(nothing);
    if (!call_has_run(call, err))
        return;
    AUTO(Run) run = MOVE(call->run);
    AUTO(json_t) object = run_object(&run->state);
    AUTO(json_t) task = task_of(&(Call){.history_length = -1}, object, run->state.records);
    answer(call, NULL, task);
}

static void other_task_found(Error *err, json_t *taken, void *call) {
    AUTO(json_t) response = taken;
    const json_t *refusal = jget(response, "error");
    if (refusal)
        err = call_error((int)jint(refusal, "code"),
                         error_new(ERR_FAILED, "%s", jstr_or(refusal, "message", "")));
    answer(call, err, jget(response, "result"));
}

/* The front door settles the answer, as the question may be any agent's; so first it reads the task. */
static void find_task(Call *call, const char *id) {
    Request *request = call->request;
    if (!request->other_agent) {
        adapter_enter_start(request, &(AdapterRequest){.trace_id = id}, &call->run,
                            THEN(call, own_task_found));
        return;
    }
    AUTO(json_t) headers = caller_relay_headers(&request->caller);
    AUTO(json_t) body = json_pack("{s:s, s:i, s:s, s:{s:s}}", "jsonrpc", "2.0", "id", 1, "method",
                                  a2a_method_name(A2A_GET, false), "params", "id", id);
    HttpRequest get = {.url = "/a2a", .headers = headers, .json = body, .timeout_ms = ASK_TIMEOUT_MS};
    AUTO(char) url = member_address(jget(members(), request->other_agent), &get);
    http_json_start(&get, THEN(call, other_task_found));
}

static void start_task(Call *call) {
    const json_t *message = message_of(call);
    AUTO(char) key = key_of(message);
    AUTO(json_t) body =
        json_pack("{s:o, s:O*}", "message", text_of(message), "thread_id", jget(message, "contextId"));
    json_object_del(call->rpc, SETTLED);
    adapter_enter_start(call->request, &(AdapterRequest){.body = body, .key = key}, &call->run,
                        THEN(call, entered));
}

void send_serve(Call *call) {
    const char *task = jstr(message_of(call), "taskId");
    Error *err = check_message(call);
    if (err)
        call_finish(call, err, NULL);
    else if (text_is_blank(task))
        start_task(call);
    else if (router_is_front())
        find_task(call, task);
    else
        rejoin(call);
}
