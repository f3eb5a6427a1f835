/* POST /a2a */
#include "agentd/adapters/a2a/call.h"

#include "agentd/api/answer.h"
#include "agentd/api/openapi.h"
#include "agentd/front/relay.h"
#include "lib/net/jsonrpc.h"

Error *call_error(int number, Error *err) {
    AUTO(Error) plain = err;
    AUTO(json_t) error = json_pack("{s:i, s:o}", "code", number, "message", json_text(plain->message));
    return jsonrpc_error(error);
}

Error *call_task_ended(int number) {
    return call_error(number, error_new(ERR_CONFLICT, "the task has ended"));
}

/* 0 for what is no fault of the call, such as a refused caller or a busy agent: HTTP says those. */
static int number_of(const Error *err) {
    if (text_is(err->code, "run_not_found"))
        return A2A_TASK_NOT_FOUND;
    if (text_is(err->code, "thread_busy"))
        return A2A_UNSUPPORTED;
    return jsonrpc_error_number(err)
               ?: err->kind == ERR_INVALID || err->kind == ERR_CONFLICT ? JSONRPC_BAD_PARAMS
                                                                        : 0;
}

static json_t *details_of(int number) {
    static const struct {
        int number;
        const char *reason;
    } reasons[] = {
        {A2A_TASK_NOT_FOUND, "TASK_NOT_FOUND"},
        {A2A_NOT_CANCELABLE, "TASK_NOT_CANCELABLE"},
        {A2A_NO_PUSH, "PUSH_NOTIFICATION_NOT_SUPPORTED"},
        {A2A_UNSUPPORTED, "UNSUPPORTED_OPERATION"},
        {A2A_BAD_CONTENT_TYPE, "CONTENT_TYPE_NOT_SUPPORTED"},
        {A2A_BAD_VERSION, "VERSION_NOT_SUPPORTED"},
    };
    for (size_t i = 0; i < COUNT(reasons); i++)
        if (reasons[i].number == number)
            return json_pack("[{s:s, s:s, s:s}]", "@type", "type.googleapis.com/google.rpc.ErrorInfo",
                             "reason", reasons[i].reason, "domain", "a2a-protocol.org");
    return NULL;
}

static json_t *envelope(const Call *call, const char *key, json_t *value) {
    json_t *id = jget(call->rpc, "id");
    return json_pack("{s:s, s:O?, s:o}", "jsonrpc", "2.0", "id",
                     json_is_string(id) || json_is_number(id) ? id : NULL, key, value);
}

json_t *call_response(const Call *call, json_t *result) {
    return envelope(call, "result", result);
}

void call_finish(Call *call, Error *err, json_t *result) {
    int number = err ? number_of(err) : 0;
    json_t *response = NULL;
    if (err)
        json_decref(result);
    else if (result)
        response = call_response(call, result);
    if (number) {
        bool is_reused = text_is(err->code, "idempotency_mismatch");
        response = envelope(
            call, "error",
            json_pack("{s:i, s:o, s:o*}", "code", number, "message",
                      json_text(is_reused ? "this messageId was used for another message" : err->message),
                      "data", call->legacy ? NULL : details_of(number)));
        error_free(MOVE(err));
    }
    op_finish(&call->op, err, response);
}

bool call_has_run(Call *call, Error *err) {
    if (err || !call->run)
        call_finish(call, err, NULL);
    return !op_stopped(&call->op);
}

static void task_read(Error *err, json_t *taken, void *user) {
    AUTO(json_t) object = taken;
    Call *call = user;
    call_finish(call, err, err ? NULL : task_of(call, object, call->run->state.records));
}

static bool has_ended(const Run *run, const void *unused) {
    return run->state.ended;
}

static void task_found(Error *err, json_t *nothing, void *user) {
    Call *call = user;
    json_decref(nothing);
    if (!call_has_run(call, err))
        return;
    if (call->method == A2A_GET) {
        answer_object_start(call->run, run_exists, THEN(call, task_read));
    } else if (call->run->state.ended) {
        call_finish(call, call_task_ended(call->method == A2A_CANCEL ? A2A_NOT_CANCELABLE : A2A_UNSUPPORTED),
                    NULL);
    } else if (call->method == A2A_CANCEL) {
        answer_cancel(call->request, call->run);
        answer_object_start(call->run, has_ended, THEN(call, task_read));
    } else {
        stream_serve(call);
    }
}

/* The method's name tells the version, so a client that forgets the header is understood all the same. */
static Error *read_method(Call *call, const char *name) {
    for (call->method = 0; call->method < A2A_METHODS; call->method++)
        if (text_is(name, a2a_method_name(call->method, call->legacy)))
            return NULL;
    if (strstr(name, "PushNotificationConfig") || text_after(name, "tasks/pushNotificationConfig/"))
        return call_error(A2A_NO_PUSH, error_new(ERR_INVALID, "this agent sends no push notifications"));
    if (text_is(name, "GetExtendedAgentCard") || text_is(name, "agent/getAuthenticatedExtendedCard"))
        return call_error(A2A_UNSUPPORTED, error_new(ERR_INVALID, "this agent has no extended card"));
    return call_error(JSONRPC_NO_METHOD, error_new(ERR_INVALID, "there is no method %.100s", name));
}

static Error *check_version(const Exchange *exchange) {
    const char *version =
        exchange_header(exchange, A2A_VERSION_HEADER) ?: exchange_query(exchange, A2A_VERSION_HEADER);
    if (text_is_blank(version) || a2a_version_is(version, "1.0") || a2a_version_is(version, "0.3"))
        return NULL;
    return call_error(A2A_BAD_VERSION, error_new(ERR_INVALID, "this agent speaks A2A 1.0 and 0.3"));
}

static Error *read_params(Call *call) {
    call->params = jget(call->rpc, "params");
    const json_t *length =
        jget(jget(call->params, "configuration"), "historyLength") ?: jget(call->params, "historyLength");
    call->history_length = length ? json_integer_value(length) : -1;
    if (length && (!json_is_integer(length) || call->history_length < 0))
        return error_new(ERR_INVALID, "historyLength must be a whole number");
    bool names_task = call->method == A2A_GET || call->method == A2A_CANCEL || call->method == A2A_SUBSCRIBE;
    return names_task && !jstr(call->params, "id") ? error_new(ERR_INVALID, "params needs the task's id")
                                                   : NULL;
}

static Error *read_call(Call *call) {
    Error *err = request_parse_body(call->request, &call->rpc);
    if (err)
        return call_error(JSONRPC_PARSE_ERROR, err);
    const char *method = jstr(call->rpc, "method");
    if (!method || !jstr_is(call->rpc, "jsonrpc", "2.0"))
        return call_error(JSONRPC_BAD_REQUEST,
                          error_new(ERR_INVALID, "the body must be one JSON-RPC 2.0 request"));
    call->legacy = strchr(method, '/');
    return check_version(call->request->exchange) ?: read_method(call, method) ?: read_params(call);
}

static void call_clear(void *self) {
    Call *call = self;
    run_release(call->run);
    json_decref(call->rpc);
    json_decref(call->opening);
    free(call->message_id);
    buf_clear(&call->sent);
}

static Op *call_start(Request *request, Then then) {
    static const OpType type = {.size = sizeof(Call), .clear = call_clear};
    Call *call = op_new(&type, then);
    call->request = request;
    Error *err = adapter_choose_agent(request, NULL) ?: read_call(call);
    if (err)
        call_finish(call, err, NULL);
    else if (call->method == A2A_SEND || call->method == A2A_STREAM)
        send_serve(call);
    else if (request->other_agent)
        relay_start(request, request->other_agent, THEN(call, op_forward));
    else if (call->method == A2A_LIST)
        list_serve(call);
    else
        adapter_enter_start(request, &(AdapterRequest){.trace_id = jstr(call->params, "id")}, &call->run,
                            THEN(call, task_found));
    return &call->op;
}

static const Route a2a_route = {
    "POST", "/a2a", ALLOW_USER, .raw_body = true, .is_adapter = true, .start = call_start};
TABLE_ROW(routes, a2a_route);
DESCRIBE_ROUTES(a2a, "agentd/adapters/a2a/a2a.api.json");
