/* Server-sent events, read from bytes that may be split anywhere. */
#pragma once

#include "lib/base/base.h"

/* Borrowed for the call. `name` and `id` are "" if the stream gave none. */
typedef struct {
    const char *name, *id, *data;
    size_t length;
} SseEvent;
/* An error stops the stream. */
typedef Error *SseHandler(const SseEvent *event, void *user);

/* Starts zeroed. */
typedef struct {
    Buf line, name, id, data;
    bool after_cr, has_data, begun;
} SseParser;

MUST_USE Error *sse_feed(SseParser *parser, const char *bytes, size_t length, SseHandler *handler,
                         void *user);
void sse_clear(SseParser *parser);

/* Appends one event; `id` may be NULL. */
void sse_add(Buf *out, const char *id, const json_t *data);
