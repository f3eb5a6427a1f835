#include "lib/net/jsonrpc.h"

#include "lib/base/redact.h"

#define ERROR_PREFIX "jsonrpc"

enum { ERROR_DATA_BYTES = 2000 };

/* A request of ours, or a reply that we owe. */
typedef struct JsonRpcPending {
    Op op;
    JsonRpc *rpc; /* NULL once the conversation has no more use for it */
    struct JsonRpcPendings *list;
    TAILQ_ENTRY(JsonRpcPending) link;
    json_t *id;
    char *method;
} Pending;

void jsonrpc_init(JsonRpc *rpc, const JsonRpcHandlers *handlers, void *user) {
    *rpc = (JsonRpc){.handlers = handlers, .user = user};
    TAILQ_INIT(&rpc->asked);
    TAILQ_INIT(&rpc->serving);
}

static Pending *pending_new(const OpType *type, JsonRpc *rpc, struct JsonRpcPendings *list, json_t *id,
                            Then then) {
    Pending *pending = op_new(type, then);
    pending->rpc = rpc;
    pending->list = list;
    pending->id = id;
    TAILQ_INSERT_TAIL(list, pending, link);
    return pending;
}

/* Oldest first, as answers mostly come. */
static Pending *find(const struct JsonRpcPendings *list, const json_t *id) {
    Pending *pending;
    TAILQ_FOREACH(pending, list, link)
        if (json_equal(pending->id, id))
            break;
    return pending;
}

/* Returns the peer that it was part of, if it still was. */
static JsonRpc *detach(Pending *pending) {
    if (pending->rpc)
        TAILQ_REMOVE(pending->list, pending, link);
    return MOVE(pending->rpc);
}

static void settle(Pending *pending, Error *err, json_t *result) {
    if (pending) {
        detach(pending);
        op_finish(&pending->op, err, result);
    } else {
        error_free(err);
        json_decref(result);
    }
}

void jsonrpc_reset(JsonRpc *rpc, const Error *why) {
    while (!TAILQ_EMPTY(&rpc->asked))
        settle(TAILQ_FIRST(&rpc->asked), error_copy(why), NULL);
    while (!TAILQ_EMPTY(&rpc->serving))
        settle(TAILQ_FIRST(&rpc->serving), error_copy(why), NULL);
}

/* Takes `value`. */
static void send_message(JsonRpc *rpc, const json_t *id, const char *method, const char *key, json_t *value,
                         const json_t *context) {
    AUTO(json_t) message =
        json_pack("{s:s, s:O*, s:s*, s:o*}", "jsonrpc", "2.0", "id", id, "method", method, key, value);
    rpc->handlers->send(message, context, rpc->user);
}

static void request_clear(void *self) {
    Pending *request = self;
    JsonRpc *rpc = detach(request);
    if (rpc && rpc->handlers->on_abandoned)
        rpc->handlers->on_abandoned(request->id, request->method, rpc->user);
    json_decref(request->id);
    free(request->method);
}

Op *jsonrpc_request_start(JsonRpc *rpc, const char *method, json_t *params, const json_t *context,
                          Then then) {
    static const OpType type = {.size = sizeof(Pending), .clear = request_clear};
    Pending *request = pending_new(&type, rpc, &rpc->asked, json_integer(++rpc->last_id), then);
    request->method = xstrdup(method);
    if (op_stopped(&request->op))
        settle(request, NULL, params); /* never sent, so not abandoned either */
    else
        send_message(rpc, request->id, method, "params", params, context);
    return &request->op;
}

void jsonrpc_notify(JsonRpc *rpc, const char *method, json_t *params) {
    send_message(rpc, NULL, method, "params", params, NULL);
}

void jsonrpc_fail(JsonRpc *rpc, const json_t *id, Error *why) {
    settle(find(&rpc->asked, id), why, NULL);
}

bool jsonrpc_is_pending(const JsonRpc *rpc, const json_t *id) {
    return find(&rpc->asked, id) != NULL;
}

static int number_of_kind(ErrorKind kind) {
    if (kind == ERR_INVALID)
        return JSONRPC_BAD_PARAMS;
    return kind == ERR_METHOD ? JSONRPC_NO_METHOD : JSONRPC_INTERNAL;
}

static json_t *error_member(const Error *err) {
    int number = jsonrpc_error_number(err) ?: number_of_kind(err->kind);
    AUTO(json_t) described = error_to_json(err);
    return json_pack("{s:i, s:O}", "code", number, "message", jget(described, "message"));
}

static void reply_clear(void *self) {
    Pending *reply = self;
    JsonRpc *rpc = detach(reply);
    if (rpc && reply->op.error)
        send_message(rpc, reply->id, NULL, "error", error_member(reply->op.error), NULL);
    else if (rpc)
        send_message(rpc, reply->id, NULL, "result", json_incref(reply->op.result ?: json_null()), NULL);
    json_decref(reply->id);
}

Op *jsonrpc_reply_start(JsonRpc *rpc, const json_t *request, Op *parent) {
    static const OpType type = {.size = sizeof(Pending), .clear = reply_clear};
    return &pending_new(&type, rpc, &rpc->serving, json_share(jget(request, "id")), (Then){.parent = parent})
                ->op;
}

void jsonrpc_reply(JsonRpc *rpc, const json_t *request, Error *err, json_t *result) {
    op_finish(jsonrpc_reply_start(rpc, request, NULL), err, result);
}

void jsonrpc_withdraw(JsonRpc *rpc, const json_t *id) {
    settle(find(&rpc->serving, id), error_new(ERR_CANCELLED, "withdrawn"), NULL);
}

static void receive_one(JsonRpc *rpc, const json_t *message, const json_t *context) {
    const char *method = jstr(message, "method");
    const json_t *id = jget(message, "id"), *result = json_object_get(message, "result");
    if (method && !id)
        rpc->handlers->on_notification(method, jget(message, "params"), rpc->user);
    else if (method && !rpc->handlers->on_request(message, context, rpc->user))
        jsonrpc_reply(rpc, message, error_new(ERR_METHOD, "no such method: %s", method), NULL);
    else if (!method && jget(message, "error"))
        jsonrpc_fail(rpc, id, jsonrpc_error(jget(message, "error")));
    else if (!method && id)
        settle(find(&rpc->asked, id), NULL, json_share(result ?: json_null()));
}

void jsonrpc_receive(JsonRpc *rpc, const json_t *message, const json_t *context) {
    EACH_ITEM(message, item)
        receive_one(rpc, item, context);
    receive_one(rpc, message, context);
}

Error *jsonrpc_error(const json_t *error) {
    AUTO(json_t) clean = redact_json(jget(error, "data")); /* before it is cut */
    AUTO(char) data = clean && !text_is(json_string_value(clean), "") ? json_compact(clean) : NULL;
    AUTO_BUF text = {0};
    buf_puts(&text, jstr_or(error, "message", "error"));
    if (data) {
        buf_puts(&text, ": ");
        text_add_excerpt(&text, data, ERROR_DATA_BYTES);
    }
    AUTO(char) code = xformat(ERROR_PREFIX "%d", (int)jint(error, "code") ?: JSONRPC_INTERNAL);
    return error_code(error_new(ERR_FAILED, "%s", buf_text(&text)), code);
}

int jsonrpc_error_number(const Error *err) {
    const char *digits = err ? text_after(err->code, ERROR_PREFIX) : NULL;
    return digits ? (int)strtol(digits, NULL, 10) : 0;
}
