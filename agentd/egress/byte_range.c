#include "agentd/egress/byte_range.h"

#include <inttypes.h>

static bool skip(const char **text, const char *expected) {
    bool is_there = strncasecmp(*text, expected, strlen(expected)) == 0;
    *text += is_there ? strlen(expected) : 0;
    return is_there;
}

static ByteRange parse_range(const char *text) {
    ByteRange range = {.first = -1, .last = -1};
    http_read_number(&text, &range.first);
    bool has_dash = skip(&text, "-");
    http_read_number(&text, &range.last);
    bool is_ordered = range.first < 0 ? range.last > 0 : range.last < 0 || range.first <= range.last;
    range.is_asked = has_dash && !*text && is_ordered;
    return range;
}

ByteRange byte_range_widen(Headers *request, int64_t margin) {
    headers_remove(request, "Request-Range"); /* an old name, which some servers still obey */
    const char *text = headers_get(request, "Range");
    bool is_single = headers_count(request, "Range") == 1;
    if (is_single && !strcasestr(text, "bytes")) /* an API's own unit, such as rows */
        return (ByteRange){0};
    ByteRange range = is_single && skip(&text, "bytes=") ? parse_range(text) : (ByteRange){0};
    headers_remove(request, "Range");
    if (!range.is_asked)
        return range;
    AUTO_BUF wider = {0};
    buf_puts(&wider, "bytes=");
    if (range.first >= 0)
        buf_printf(&wider, "%" PRId64, MAX(range.first - margin, 0));
    buf_puts(&wider, "-");
    if (range.last >= 0)
        buf_printf(&wider, "%" PRId64, range.last + margin);
    headers_add(request, "Range", wider.data);
    return range;
}

Error *byte_range_narrow(const ByteRange *range, Headers *reply, ByteWindow *out) {
    const char *text = headers_get(reply, "Content-Range") ?: "";
    int64_t start = 0, end = 0, total = 0;
    if (!skip(&text, "bytes ") || !http_read_number(&text, &start) || !skip(&text, "-") ||
        !http_read_number(&text, &end) || !skip(&text, "/") || end < start)
        return error_new(ERR_FAILED, "the server sent part of a file without a valid Content-Range");
    AUTO(char) total_text = xstrdup(text);
    if (!http_read_number(&text, &total))
        total = end + 1;
    int64_t first = MAX(range->first < 0 ? total - range->last : range->first, start);
    int64_t last = range->first < 0 || range->last < 0 ? end : MIN(range->last, end);
    if (first > last && first < total)
        return error_new(ERR_FAILED, "the server sent another part of the file than was asked for");
    AUTO(char) kept = first > last ? xformat("bytes */%s", total_text)
                                   : xformat("bytes %" PRId64 "-%" PRId64 "/%s", first, last, total_text);
    headers_remove(reply, "Content-Range");
    headers_add(reply, "Content-Range", kept);
    *out = (ByteWindow){first - start, MAX(last - first + 1, 0)};
    return NULL;
}
