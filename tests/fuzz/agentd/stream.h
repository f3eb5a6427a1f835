/* What the harnesses of the wire protocols share. */
#pragma once

#include "agentd/model/stream.h"
#include "tests/fuzz/fuzz.h"

static inline void keep_delta(DeltaKind kind, const char *text, size_t length, void *deltas) {
    json_t *delta = json_stringn(text, length);
    REQUIRE(delta); /* whole characters */
    json_array_append_new(deltas, delta);
}

static inline void require_reply(Stream *stream) {
    History *history = history_new();
    AUTO(json_t) reply = draft_reply(&stream->draft, history);
    AUTO(json_t) native = jget(reply, "error") ? NULL : stream->protocol->native(&stream->draft);
    AUTO(json_t) model = json_pack("{s:{s:i, s:i}}", "price", "input", 3, "output", 15);
    AUTO(json_t) usage = usage_of(model, &stream->draft.tokens);
    AUTO(json_t) record = json_pack("[O, O, O*]", reply, usage, native);
    require_storable(record);
    REQUIRE(draft_estimate_output(&stream->draft) >= 0);
    EACH_ITEM(jget(reply, "calls"), call)
        REQUIRE(jstr(call, "id") && jstr(call, "name") && json_is_object(jget(call, "arguments")));
    history_add(history, reply);
    history_free(history);
}

/* Gives the deltas, then the error's message if there is one. */
static inline json_t *read_stream(const char *protocol, const char *text, size_t length, size_t piece) {
    AUTO(json_t) model = json_pack("{s:s}", "protocol", protocol);
    json_t *deltas = json_array();
    Stream stream = {.protocol = protocol_of(model), .draft.sink = {keep_delta, deltas}};
    AUTO(Error) err = NULL;
    for (size_t at = 0; at < length && !err; at += piece)
        err = stream_feed(&stream, text + at, MIN(piece, length - at));
    if ((err = err ?: stream_end(&stream)))
        json_array_append_new(deltas, json_text(err->message));
    else
        require_reply(&stream);
    stream_clear(&stream);
    return deltas;
}
