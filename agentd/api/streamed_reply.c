#include "agentd/api/streamed_reply.h"

#include "lib/base/log.h"

typedef struct {
    Op op;
    TextSink sink;
    Exchange *exchange;
    Op *drain;
    bool is_streaming, is_complete;
} Reply;

typedef struct {
    Op op;
    Reply *reply;
} Drain;

static bool pull(Buf *out, void *user) {
    Reply *reply = user;
    buf_add(out, reply->sink.text.data, reply->sink.text.length);
    buf_clear(&reply->sink.text);
    if (reply->drain)
        op_finish(reply->drain, NULL, NULL);
    return !reply->is_complete;
}

static void drain_clear(void *self) {
    ((Drain *)self)->reply->drain = NULL;
}

static Op *drain_start(TextSink *sink, Then then) {
    static const OpType type = {.size = sizeof(Drain), .clear = drain_clear};
    Reply *reply = (Reply *)((char *)sink - offsetof(Reply, sink));
    Drain *drain = op_new(&type, then);
    drain->reply = reply;
    reply->drain = &drain->op;
    if (reply->is_streaming)
        exchange_wake(reply->exchange);
    else
        exchange_stream(reply->exchange, 200, "application/json", pull, reply);
    reply->is_streaming = true;
    return &drain->op;
}

static void written(Error *err, json_t *nothing, void *user) {
    Reply *reply = user;
    json_decref(nothing);
    reply->is_complete = !err;
    if (op_stopped(&reply->op) || (err && !reply->is_streaming))
        op_finish(&reply->op, MOVE(err), NULL);
    else if (err)
        exchange_abort(reply->exchange);
    else if (reply->is_streaming)
        exchange_wake(reply->exchange);
    else
        exchange_reply(reply->exchange, 200, "application/json", &reply->sink.text);
    if (err)
        log_warn(NULL, "a reply was broken off: %s", err->message);
    error_free(err);
}

static void reply_clear(void *self) {
    buf_clear(&((Reply *)self)->sink.text);
}

Op *streamed_reply_start(Request *request, ReplyWriter *writer, Then then) {
    static const OpType type = {.size = sizeof(Reply), .clear = reply_clear};
    Reply *reply = op_new(&type, then);
    reply->exchange = request->exchange;
    reply->sink.drain_start = drain_start;
    *writer = (ReplyWriter){&reply->sink, THEN(reply, written)};
    return &reply->op;
}
