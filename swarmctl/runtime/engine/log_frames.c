#include "swarmctl/runtime/engine/log_frames.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <time.h>

/* A frame is a stream's number, three zeros, a big-endian length, then "TIME TEXT". */
enum { HEADER_BYTES = 8, STREAM_STDERR = 2, STREAM_ENGINE = 3, LINE_LIMIT = MIB };

int64_t engine_time_ns(const char *text) {
    struct tm parts = {0}, zone = {0};
    const char *at = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    if (!at || parts.tm_year < 70 || parts.tm_year > 300)
        return 0;
    int64_t fraction = 0;
    if (*at == '.')
        for (int64_t unit = 100000000; isdigit((unsigned char)*++at); unit /= 10)
            fraction += (*at - '0') * unit;
    strptime(at, "%z", &zone);
    return (timegm(&parts) - zone.tm_gmtoff) * 1000000000 + fraction;
}

static void end_line(Buf *line, LogLineHandler *handler, void *user) {
    handler(buf_text(line), line->length, user);
    buf_clear(line);
}

/* The engine splits a long line over several frames, each with its own time. */
static void take_frame(LogFrames *frames, Buf *line, const char *at, const char *end, LogLineHandler *handler,
                       void *user) {
    const char *space = memchr(at, ' ', (size_t)(end - at));
    if (space) {
        AUTO(char) stamp = xstrndup(at, (size_t)(space - at));
        int64_t ns = engine_time_ns(stamp);
        frames->latest_ns = MAX(frames->latest_ns, ns);
        at = space + 1;
    }
    while (at < end) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        buf_add(line, at, (size_t)((newline ?: end) - at));
        if (newline || line->length >= LINE_LIMIT)
            end_line(line, handler, user);
        at = newline ? newline + 1 : end;
    }
}

Error *log_frames_feed(LogFrames *frames, const char *data, size_t length, LogLineHandler *handler,
                       void *user) {
    Buf *pending = &frames->pending;
    size_t used = 0;
    buf_add(pending, data, length);
    while (pending->length - used >= HEADER_BYTES) {
        const char *header = pending->data + used, *text = header + HEADER_BYTES;
        uint32_t size;
        memcpy(&size, header + 4, sizeof size);
        size = ntohl(size);
        if ((unsigned char)*header > STREAM_ENGINE || size > LINE_LIMIT)
            return error_new(ERR_FAILED, "the engine's log stream is malformed");
        if (pending->length - used - HEADER_BYTES < size)
            break;
        if (*header == STREAM_ENGINE)
            return error_new(ERR_FAILED, "the engine cannot read the log: %.*s", (int)size, text);
        take_frame(frames, &frames->lines[*header == STREAM_STDERR], text, text + size, handler, user);
        used += HEADER_BYTES + size;
    }
    buf_consume(pending, used);
    return NULL;
}

void log_frames_end(LogFrames *frames, LogLineHandler *handler, void *user) {
    for (size_t i = 0; i < COUNT(frames->lines); i++)
        if (frames->lines[i].length)
            end_line(&frames->lines[i], handler, user);
    log_frames_clear(frames);
}

void log_frames_clear(LogFrames *frames) {
    buf_clear(&frames->pending);
    for (size_t i = 0; i < COUNT(frames->lines); i++)
        buf_clear(&frames->lines[i]);
}
