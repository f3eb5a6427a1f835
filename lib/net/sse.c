#include "lib/net/sse.h"

#include "lib/base/memory_cap.h"

static const size_t event_limit = 256 * MIB;

static Error *dispatch(SseParser *parser, SseHandler *handler, void *user) {
    SseEvent event = {buf_text(&parser->name), buf_text(&parser->id), buf_text(&parser->data),
                      parser->data.length};
    Error *err = parser->has_data ? handler(&event, user) : NULL;
    parser->has_data = false;
    buf_resize(&parser->name, 0);
    buf_empty(&parser->data);
    return err;
}

static void read_field(SseParser *parser, const char *line, size_t length) {
    const char *colon = memchr(line, ':', length), *end = line + length, *value = colon ? colon + 1 : end;
    size_t name_length = (size_t)((colon ?: end) - line);
    value += value < end && *value == ' ';
    Buf *field = NULL;
    if (name_length == 4 && memcmp(line, "data", 4) == 0) {
        field = &parser->data;
        if (parser->has_data)
            buf_puts(field, "\n");
        parser->has_data = true;
    } else if (name_length == 5 && memcmp(line, "event", 5) == 0) {
        buf_resize(field = &parser->name, 0);
    } else if (name_length == 2 && memcmp(line, "id", 2) == 0) {
        buf_resize(field = &parser->id, 0);
    }
    if (field)
        buf_add(field, value, (size_t)(end - value));
}

static Error *read_line(SseParser *parser, const char *line, size_t length, SseHandler *handler, void *user) {
    if (!parser->begun && length >= 3 && memcmp(line, "\uFEFF", 3) == 0) {
        line += 3;
        length -= 3;
    }
    parser->begun = true;
    if (!length)
        return dispatch(parser, handler, user);
    read_field(parser, line, length);
    return NULL;
}

Error *sse_feed(SseParser *parser, const char *bytes, size_t length, SseHandler *handler, void *user) {
    const char *end = bytes + length, *newline = NULL;
    for (const char *at = bytes; at < end;) {
        bool second_half = parser->after_cr && *at == '\n';
        parser->after_cr = false;
        if (second_half) {
            at++;
            continue;
        }
        if (!newline || newline < at)
            newline = memchr(at, '\n', (size_t)(end - at)) ?: end;
        const char *stop = memchr(at, '\r', (size_t)(newline - at)) ?: newline;
        size_t size = (size_t)(stop - at);
        size_t before = parser->line.length + parser->data.length;
        if (before + size > event_limit)
            return error_new(ERR_TOO_LARGE, "an event is larger than %s", size_text(event_limit).text);
        Error *err = memory_check_growth("an event", before, before + size);
        if (err)
            return err;
        bool held = stop == end || parser->line.length;
        if (held)
            buf_add(&parser->line, at, size);
        if (stop == end)
            break;
        err = read_line(parser, held ? parser->line.data : at, held ? parser->line.length : size, handler,
                        user);
        if (err)
            return err;
        buf_empty(&parser->line);
        parser->after_cr = *stop == '\r';
        at = stop + 1;
    }
    return NULL;
}

void sse_clear(SseParser *parser) {
    buf_clear(&parser->line);
    buf_clear(&parser->name);
    buf_clear(&parser->id);
    buf_clear(&parser->data);
    *parser = (SseParser){0};
}

void sse_add(Buf *out, const char *id, const json_t *data) {
    if (id) {
        buf_puts(out, "id: ");
        buf_puts(out, id);
        buf_puts(out, "\n");
    }
    buf_puts(out, "data: ");
    buf_json(out, data);
    buf_puts(out, "\n\n");
}
