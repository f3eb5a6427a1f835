// An input that starts with a NUL is frames. Any other is lines of "TYPE PAYLOAD", which are framed here, so
// that a payload can change its length.
// Dictionary: agentd/model/bedrock.c agentd/model/draft.c agentd/model/failure.c
#include <arpa/inet.h>

#include "tests/fuzz/agentd/stream.h"

static json_t *parse(const char *text, size_t length, size_t piece) {
    return read_stream("bedrock", text, length, piece);
}

static void add_frame(Buf *out, const char *line) {
    static const char name[] = "\x0b:event-type\x07";
    uint8_t type = (uint8_t)strcspn(line, " ");
    uint32_t headers = sizeof name + 1 + type;
    buf_add(out, (uint32_t[]){htonl(16 + headers + strlen(line + type)), htonl(headers), 0}, 12);
    buf_add(out, name, sizeof name);
    buf_add(out, &type, 1);
    buf_printf(out, "%scrc.", line);
}

void fuzz(const char *text, size_t length) {
    AUTO(json_t) lines = *text ? fuzz_lines(text, length) : NULL;
    AUTO_BUF frames = {0};
    EACH_ITEM(lines, line)
        add_frame(&frames, json_string_value(line));
    require_any_split(parse, lines ? frames.data : text, lines ? frames.length : length);
}
