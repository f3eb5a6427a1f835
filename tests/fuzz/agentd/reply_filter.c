// Dictionary: agentd/egress/reply_filter.c agentd/egress/byte_range.c tests/fuzz/agentd/reply_filter.c
/* The input is one header of a request, a reply's headers, an empty line, and its body. */
#include "agentd/egress/reply_filter.h"
#include "tests/fuzz/fuzz.h"

#define SECRET "aab/aaab+key"

enum { MOST_OUTPUT = 256 * KIB };

static size_t add_line(Headers *headers, const char **text) {
    size_t length = strcspn(*text, "\n");
    headers_add_line(headers, *text, length);
    *text += length + ((*text)[length] == '\n');
    return length;
}

/* The whole body as the client gets it, or null. */
static json_t *filtered(const char *text, size_t length, size_t piece) {
    __attribute__((cleanup(reply_filter_clear))) ReplyFilter filter = {0};
    AUTO_HEADERS request = {0};
    const char *at = text, *end = text + length;
    mask_add_secret(&filter.mask, SECRET);
    add_line(&request, &at);
    reply_filter_prepare(&filter, &request);
    ReplyHead head = {0};
    while (add_line(&head.headers, &at))
        continue;
    head.status = headers_get(&head.headers, "Content-Range") ? 206 : 200;
    AUTO(Error) err = reply_filter_head(&filter, false, &head);
    EACH_OF(head.headers, header)
        REQUIRE(err || !(strstr(header->value, SECRET) || strpbrk(header->value, "\r\n")));
    headers_clear(&head.headers);
    AUTO_BUF out = {0};
    while (!err && !filter.has_ended && out.length < MOST_OUTPUT) {
        size_t used = MIN(piece, (size_t)(end - at));
        err = reply_filter_body(&filter, at, &used, at + used == end, &out);
        at += used;
    }
    REQUIRE(filter.coding == BODY_INSPECTED || !memmem(buf_text(&out), out.length, SECRET, strlen(SECRET)));
    return err || out.length >= MOST_OUTPUT ? json_null() : json_stringn_nocheck(buf_text(&out), out.length);
}

void fuzz(const char *text, size_t length) {
    require_any_split(filtered, text, length);
}
