/* JSON-RPC messages in a stream of bytes that may be split anywhere. */
#pragma once

#include "lib/base/base.h"

typedef enum {
    FRAMING_LINES,   /* one to a line, as in MCP */
    FRAMING_HEADERS, /* after a Content-Length header, as in LSP */
} Framing;

/* Starts zeroed, but for `framing`. */
typedef struct {
    Framing framing;
    Buf held;
    size_t body_length;
    bool in_body;
} FrameReader;

/* Gets each frame's text, which need not be JSON. With headers, a line that is none of them comes here too.
 */
typedef void FrameHandler(const char *text, size_t length, void *user);

/* Fails, for good, on a frame that is past the limit. */
MUST_USE Error *frames_feed(FrameReader *reader, const char *bytes, size_t length, FrameHandler *handler,
                            void *user);
void frames_clear(FrameReader *reader);
void frame_add(Buf *out, Framing framing, const json_t *message);
