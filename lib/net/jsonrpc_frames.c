#include "lib/net/jsonrpc_frames.h"

#include "lib/base/memory_cap.h"

#define LENGTH_HEADER "Content-Length:"
#define TYPE_HEADER "Content-Type:"

static const size_t frame_limit = 64 * MIB;

static void read_line(FrameReader *reader, FrameHandler *handler, void *user) {
    const char *line = buf_text(&reader->held);
    bool headers = reader->framing == FRAMING_HEADERS;
    if (strspn(line, " \t\r\n") == reader->held.length)
        reader->in_body = reader->body_length > 0;
    else if (headers && strncasecmp(line, LENGTH_HEADER, strlen(LENGTH_HEADER)) == 0)
        reader->body_length = strtoull(line + strlen(LENGTH_HEADER), NULL, 10);
    else if (!headers || strncasecmp(line, TYPE_HEADER, strlen(TYPE_HEADER)) != 0)
        handler(line, reader->held.length, user);
}

Error *frames_feed(FrameReader *reader, const char *bytes, size_t length, FrameHandler *handler, void *user) {
    for (const char *at = bytes, *end = bytes + length; at < end;) {
        size_t left = (size_t)(end - at), owed = reader->body_length - reader->held.length;
        const char *newline = reader->in_body ? NULL : memchr(at, '\n', left);
        size_t size = reader->in_body ? MIN(left, owed) : newline ? (size_t)(newline + 1 - at) : left;
        if (MAX(reader->held.length + size, reader->body_length) > frame_limit)
            return error_new(ERR_TOO_LARGE, "a message is larger than the limit of %s",
                             size_text(frame_limit).text);
        Error *err = memory_check_growth("a message", reader->held.length, reader->held.length + size);
        if (err)
            return err;
        buf_add(&reader->held, at, size);
        at += size;
        if (newline) {
            read_line(reader, handler, user);
        } else if (reader->in_body && size == owed) {
            handler(reader->held.data, reader->held.length, user);
            reader->in_body = false;
            reader->body_length = 0;
        } else {
            break;
        }
        buf_clear(&reader->held);
    }
    return NULL;
}

void frames_clear(FrameReader *reader) {
    buf_clear(&reader->held);
}

void frame_add(Buf *out, Framing framing, const json_t *message) {
    AUTO_BUF body = {0};
    buf_json(framing == FRAMING_LINES ? out : &body, message);
    if (framing == FRAMING_LINES)
        buf_puts(out, "\n");
    else
        buf_printf(out, LENGTH_HEADER " %zu\r\n\r\n%s", body.length, body.data);
}
