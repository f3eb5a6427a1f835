/* Turns the bytes of a 2xx reply, split anywhere, into a Draft. */
#pragma once

#include "agentd/model/protocol.h"
#include "lib/net/sse.h"

/* Starts zeroed, but for `protocol` and the draft's sink. */
typedef struct {
    const Protocol *protocol;
    Draft draft;
    enum { FORM_UNKNOWN, FORM_EVENTS, FORM_DOCUMENT } form;
    bool is_web_page;
    size_t received;
    size_t progress; /* grows when part of the reply arrives */
    size_t pings;    /* events that only keep it alive */
    SseParser sse;
    Buf pending; /* of a frame or a document */
    Buf header;  /* the start of an earlier event, up to the end of `after_header` */
    Buf rest;    /* an event without it */
    Buf half;    /* of a character that the last event ended with */
} ReplyStream;

MUST_USE Error *stream_feed(ReplyStream *stream, const char *bytes, size_t length);
/* Fails unless the reply is whole. */
MUST_USE Error *stream_end(ReplyStream *stream);
void stream_clear(ReplyStream *stream);
