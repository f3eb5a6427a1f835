/* No byte leaves until the mask has seen what it stands for. So a compressed body is always unpacked, and one
 * that cannot be is refused. A body that holds no secret reaches the client unchanged, but for the gzip that
 * the client itself offered to undo. */
#include "agentd/egress/reply_filter.h"

enum { BLOCK_BYTES = 60 * KIB, MAX_WITHHELD_BYTES = MIB };
enum { GZIP_OR_ZLIB = MAX_WBITS + 32 };
enum { PARTIAL_CONTENT = 206, NO_CONTENT = 204, NOT_MODIFIED = 304, RANGE_NOT_SATISFIABLE = 416 };

static bool offers_gzip(const Headers *request) {
    const char *rest = headers_find_token(request, "Accept-Encoding", "gzip");
    if (!rest)
        return false;
    rest += strspn(rest, "; \t");
    return strncasecmp(rest, "q=", 2) != 0 || strtod(rest + 2, NULL) > 0;
}

void reply_filter_prepare(ReplyFilter *filter, Headers *request) {
    if (!filter->mask.patterns.count)
        return;
    filter->range = byte_range_widen(request, (int64_t)filter->mask.longest);
    filter->accepts_gzip = offers_gzip(request) && !filter->range.is_asked;
    headers_remove(request, "Accept-Encoding");
    headers_add(request, "Accept-Encoding", filter->accepts_gzip ? "gzip" : "identity");
}

static bool header_is(const Headers *headers, const char *name, const char *value) {
    return headers_count(headers, name) == 1 && strcasecmp(headers_get(headers, name), value) == 0;
}

static Error *choose_coding(ReplyFilter *filter, ReplyHead *head) {
    static const char name[] = "Content-Encoding";
    const Headers *headers = &head->headers;
    if (!headers_get(headers, name) || header_is(headers, name, "identity") || header_is(headers, name, ""))
        return NULL;
    bool is_gzip = header_is(headers, name, "gzip") || header_is(headers, name, "x-gzip");
    if (head->status == PARTIAL_CONTENT || !(is_gzip || header_is(headers, name, "deflate")))
        return error_new(ERR_FAILED,
                         "the server sent %s with a Content-Encoding that was not asked for, so it "
                         "cannot be checked for secrets",
                         head->status == PARTIAL_CONTENT ? "part of a file" : "a reply");
    if (inflateInit2(&filter->zlib, GZIP_OR_ZLIB) != Z_OK)
        return error_new(ERR_FAILED, "cannot start to unpack the reply");
    filter->coding = filter->accepts_gzip ? BODY_UNPACKED : BODY_INSPECTED;
    if (filter->coding == BODY_UNPACKED) {
        headers_remove(&head->headers, name);
        head->length = -1;
    }
    return NULL;
}

static Error *cut_to_range(ReplyFilter *filter, ReplyHead *head) {
    if (!filter->range.is_asked || head->status != PARTIAL_CONTENT)
        return NULL;
    Error *err = byte_range_narrow(&filter->range, &head->headers, &filter->window);
    filter->is_cut = !err;
    head->length = filter->window.length;
    if (!head->length)
        head->status = RANGE_NOT_SATISFIABLE;
    return err;
}

Error *reply_filter_head(ReplyFilter *filter, bool is_head_request, ReplyHead *head) {
    Headers *headers = &head->headers;
    bool is_chunked = headers_get(headers, "Transfer-Encoding");
    if (is_chunked && !header_is(headers, "Transfer-Encoding", "chunked"))
        return error_new(ERR_FAILED, "the server used a Transfer-Encoding other than chunked");
    head->length = -1;
    if (!is_chunked && !headers_content_length(headers, &head->length))
        return error_new(ERR_FAILED, "the server sent a Content-Length that is not one number");
    bool has_body = !is_head_request && head->status != NO_CONTENT && head->status != NOT_MODIFIED;
    bool is_inspected = filter->mask.patterns.count && has_body && head->length;
    Error *err = (is_inspected ? choose_coding(filter, head) : NULL) ?: cut_to_range(filter, head);
    headers_remove_hop_by_hop(headers);
    if (filter->mask.patterns.count)
        EACH_OF(*headers, header) {
            mask_text(&filter->mask, header->name);
            mask_text(&filter->mask, header->value);
        }
    return err;
}

/* Keeps only the window's part of what `out` has from `start` on. */
static void cut(ByteWindow *window, Buf *out, size_t start) {
    int64_t added = (int64_t)(out->length - start);
    int64_t skipped = MIN(window->skipped, added), kept = MIN(window->length, added - skipped);
    if (skipped && kept)
        memmove(out->data + start, out->data + start + skipped, (size_t)kept);
    buf_resize(out, start + (size_t)kept);
    window->skipped -= skipped;
    window->length -= kept;
}

bool reply_filter_has_backlog(const ReplyFilter *filter) {
    return filter->is_mid_stream && !filter->zlib.avail_out;
}

/* One gzip file may follow another. */
static Error *unpack(ReplyFilter *filter, const char *data, size_t *length, Buf *out) {
    z_stream *zlib = &filter->zlib;
    if (!*length && !reply_filter_has_backlog(filter))
        return NULL;
    zlib->next_in = (Bytef *)data;
    zlib->avail_in = (uInt)*length;
    zlib->next_out = (Bytef *)buf_reserve(out, BLOCK_BYTES);
    zlib->avail_out = BLOCK_BYTES;
    int result = inflate(zlib, Z_NO_FLUSH);
    *length -= zlib->avail_in;
    buf_resize(out, BLOCK_BYTES - zlib->avail_out);
    filter->is_mid_stream = result != Z_STREAM_END;
    if (result == Z_STREAM_END)
        result = inflateReset(zlib);
    return result == Z_OK || result == Z_BUF_ERROR
               ? NULL
               : error_new(ERR_FAILED, "the reply's compression is damaged");
}

/* `packed` gave `unpacked`. Bytes wait while the mask is undecided about anything that they gave. */
static Error *inspect(ReplyFilter *filter, const char *packed, size_t length, const Buf *unpacked, Buf *out) {
    Mask *mask = &filter->mask;
    AUTO_BUF masked = {0};
    if (mask_stream(mask, buf_text(unpacked), unpacked->length, !filter->has_ended, &masked))
        return error_new(ERR_FAILED, "the reply holds a secret, in compression that was not asked for");
    size_t earlier = filter->withheld.length;
    buf_add(&filter->withheld, packed, length);
    size_t cleared = mask->held.length <= unpacked->length ? earlier : 0;
    if (!mask->held.length && !reply_filter_has_backlog(filter))
        cleared = filter->withheld.length;
    buf_add(out, filter->withheld.data, cleared);
    buf_consume(&filter->withheld, cleared);
    return filter->withheld.length > MAX_WITHHELD_BYTES
               ? error_new(ERR_FAILED, "the reply's compression makes no progress")
               : NULL;
}

static Error *filter_compressed(ReplyFilter *filter, const char *data, size_t *length, bool is_all,
                                Buf *out) {
    AUTO_BUF unpacked = {0};
    size_t offered = *length;
    Error *err = unpack(filter, data, length, &unpacked);
    if (err)
        return err;
    bool is_last = is_all && *length == offered && !reply_filter_has_backlog(filter);
    if (is_last && filter->is_mid_stream)
        return error_new(ERR_FAILED, "the compressed reply ends early");
    filter->has_ended = is_last;
    if (filter->coding == BODY_INSPECTED)
        return inspect(filter, data, *length, &unpacked, out);
    mask_stream(&filter->mask, buf_text(&unpacked), unpacked.length, !is_last, out);
    return NULL;
}

Error *reply_filter_body(ReplyFilter *filter, const char *data, size_t *length, bool is_all, Buf *out) {
    is_all = is_all && *length <= BLOCK_BYTES;
    *length = MIN(*length, BLOCK_BYTES);
    if (filter->coding != BODY_PLAIN)
        return filter_compressed(filter, data, length, is_all, out);
    size_t start = out->length;
    filter->has_ended = is_all;
    mask_stream(&filter->mask, data, *length, !is_all, out);
    if (filter->is_cut)
        cut(&filter->window, out, start);
    return NULL;
}

void reply_filter_clear(ReplyFilter *filter) {
    if (filter->coding != BODY_PLAIN)
        inflateEnd(&filter->zlib);
    mask_clear(&filter->mask);
    buf_clear(&filter->withheld);
}
