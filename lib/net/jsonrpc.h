/* One end of a JSON-RPC 2.0 conversation, over any transport. Either end may ask. */
#pragma once

#include "lib/base/base.h"

enum {
    JSONRPC_PARSE_ERROR = -32700,
    JSONRPC_BAD_REQUEST = -32600,
    JSONRPC_NO_METHOD = -32601,
    JSONRPC_BAD_PARAMS = -32602,
    JSONRPC_INTERNAL = -32603
};

/* Messages are borrowed. A `context` is the transport's own business: it is passed along, and may be NULL. */
typedef struct {
    void (*send)(const json_t *message, const json_t *context, void *user);
    /* Answers through jsonrpc_reply_start(), or returns false for a method that it does not know. */
    bool (*on_request)(const json_t *message, const json_t *context, void *user);
    void (*on_notification)(const char *method, const json_t *params, void *user);
    /* One of our requests was cancelled before its answer came. */
    void (*on_abandoned)(const json_t *id, const char *method, void *user);
} JsonRpcHandlers;

/* Embedded in its owner, who resets it before freeing it. */
typedef struct {
    const JsonRpcHandlers *handlers;
    void *user;
    int64_t last_id;
    TAILQ_HEAD(JsonRpcPendings, JsonRpcPending) asked, serving;
} JsonRpc;

void jsonrpc_init(JsonRpc *rpc, const JsonRpcHandlers *handlers, void *user);
/* Fails every request in flight with `why`, and cancels every reply. The peer can be used again. */
void jsonrpc_reset(JsonRpc *rpc, const Error *why);

/* Gives the result, or jsonrpc_error(). Takes `params`, which may be NULL. Its id is `rpc->last_id`. */
Op *jsonrpc_request_start(JsonRpc *rpc, const char *method, json_t *params, const json_t *context, Then then);
/* Takes `params`. */
void jsonrpc_notify(JsonRpc *rpc, const char *method, json_t *params);
/* For a transport that knows that no answer will come. Takes `why`. */
void jsonrpc_fail(JsonRpc *rpc, const json_t *id, Error *why);
bool jsonrpc_is_pending(const JsonRpc *rpc, const json_t *id);

/* A message or a batch. What is not JSON-RPC, or answers nothing that we asked, is dropped. */
void jsonrpc_receive(JsonRpc *rpc, const json_t *message, const json_t *context);
/* An Op under `parent` (or NULL) whose outcome is sent as the answer to `request`. */
Op *jsonrpc_reply_start(JsonRpc *rpc, const json_t *request, Op *parent);
/* Answers at once. Takes `err` and `result`. */
void jsonrpc_reply(JsonRpc *rpc, const json_t *request, Error *err, json_t *result);
/* The other end no longer wants this answer: its Op is cancelled, and nothing is sent. */
void jsonrpc_withdraw(JsonRpc *rpc, const json_t *id);

/* From a response's `error` member. */
MAKES_ERROR Error *jsonrpc_error(const json_t *error);
/* The number in such an error; 0 for any other, and for NULL. */
int jsonrpc_error_number(const Error *err);
