// The input is read in both framings, by an end that waits for the answer to request 1.
// Dictionary: lib/net/jsonrpc.c lib/net/jsonrpc_frames.c
#include "lib/net/jsonrpc.h"
#include "lib/net/jsonrpc_frames.h"
#include "tests/fuzz/fuzz.h"

typedef struct {
    JsonRpc rpc;
    json_t *frames;
} End;

static void sent(const json_t *message, const json_t *context, void *user) {
    require_storable(message);
}

static bool serve(const json_t *request, const json_t *context, void *user) {
    End *end = user;
    if (jstr_is(request, "method", "echo"))
        jsonrpc_reply(&end->rpc, request, NULL, json_incref(jget(request, "params")));
    else if (jstr_is(request, "method", "hang"))
        jsonrpc_reply_start(&end->rpc, request, NULL);
    else
        return false;
    return true;
}

static void withdraw(const char *method, const json_t *params, void *user) {
    jsonrpc_withdraw(&((End *)user)->rpc, jget(params, "id"));
}

static void frame_arrived(const char *text, size_t length, void *user) {
    End *end = user;
    AUTO(json_t) message = NULL;
    json_array_append_new(end->frames, json_stringn_nocheck(text, length));
    error_free(json_parse(text, length, &message));
    jsonrpc_receive(&end->rpc, message, NULL);
}

static json_t *converse(const char *text, size_t length, size_t piece) {
    static const JsonRpcHandlers handlers = {sent, serve, withdraw, NULL};
    End end = {.frames = json_array()};
    jsonrpc_init(&end.rpc, &handlers, &end);
    jsonrpc_request_start(&end.rpc, "ask", NULL, NULL, DETACHED);
    for (Framing framing = FRAMING_LINES; framing <= FRAMING_HEADERS; framing++) {
        FrameReader reader = {.framing = framing};
        AUTO(Error) err = NULL;
        for (size_t at = 0; at < length && !err; at += piece)
            err = frames_feed(&reader, text + at, MIN(piece, length - at), frame_arrived, &end);
        frames_clear(&reader);
    }
    REQUIRE(!AWAIT(NULL, op_return(NULL, NULL, AWAITED)));
    AUTO(Error) why = error_new(ERR_UNAVAILABLE, "gone");
    jsonrpc_reset(&end.rpc, why);
    REQUIRE(!AWAIT(NULL, op_return(NULL, NULL, AWAITED)));
    return end.frames;
}

void fuzz(const char *text, size_t length) {
    require_any_split(converse, text, length);
}
