// Dictionary: lib/net/sse.c
#include "lib/net/sse.h"
#include "tests/fuzz/fuzz.h"

static Error *keep(const SseEvent *event, void *events) {
    json_array_append_new(events, json_pack("[o, o, o]", json_text(event->name), json_text(event->id),
                                            json_stringn_nocheck(event->data, event->length)));
    return NULL;
}

static json_t *events_of(const char *text, size_t length, size_t piece) {
    json_t *events = json_array();
    SseParser parser = {0};
    for (size_t at = 0; at < length; at += piece)
        REQUIRE(!sse_feed(&parser, text + at, MIN(piece, length - at), keep, events));
    sse_clear(&parser);
    return events;
}

void fuzz(const char *text, size_t length) {
    require_any_split(events_of, text, length);
}
