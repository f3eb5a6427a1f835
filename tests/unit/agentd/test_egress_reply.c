/* What a tool may see of a reply from a host that holds a secret. */
#include <inttypes.h>

#include "agentd/egress/reply_filter.h"
#include "lib/base/base64.h"
#include "tests/unit/unit.h"

#define SECRET "abab/aab+abab-key"
#define AUTO_FILTER __attribute__((cleanup(reply_filter_clear))) ReplyFilter

static Headers headers_of(const char *lines) {
    Headers headers = {0};
    for (; *lines; lines += strspn(lines, "\n")) {
        headers_add_line(&headers, lines, strcspn(lines, "\n"));
        lines += strcspn(lines, "\n");
    }
    return headers;
}

static void add_gzip(Buf *out, const char *data, size_t length, int level) {
    z_stream zlib = {.next_in = (Bytef *)data, .avail_in = (uInt)length};
    deflateInit2(&zlib, level, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY);
    zlib.avail_out = (uInt)deflateBound(&zlib, length);
    zlib.next_out = (Bytef *)buf_reserve(out, zlib.avail_out);
    assert_int_equal(deflate(&zlib, Z_FINISH), Z_STREAM_END);
    buf_resize(out, out->length + zlib.total_out);
    deflateEnd(&zlib);
}

/* All that a client could make of these bytes, even if they stop short. */
static void add_gunzipped(Buf *out, const Buf *packed) {
    z_stream zlib = {
        .next_in = (Bytef *)buf_text(packed), .avail_in = (uInt)packed->length, .avail_out = MIB};
    zlib.next_out = (Bytef *)buf_reserve(out, MIB);
    inflateInit2(&zlib, MAX_WBITS + 16);
    inflate(&zlib, Z_SYNC_FLUSH);
    buf_resize(out, zlib.total_out);
    inflateEnd(&zlib);
}

/* Noise, starts of the secret, and perhaps the whole of it. */
static void add_random_body(Buf *body, uint64_t *seed, bool has_secret) {
    for (size_t parts = random_below(seed, 40); parts; parts--) {
        size_t kind = random_below(seed, 40);
        if (kind < 10)
            buf_add(body, SECRET, random_below(seed, strlen(SECRET) - 4));
        else if (kind < 15 && has_secret)
            buf_puts(body, SECRET);
        else if (kind == 15)
            buf_printf(body, "%*s", (int)random_below(seed, 100000), "");
        else
            buf_add(body, &(char){(char)random_below(seed, 256)}, 1);
    }
}

static void add_slowly_masked(Buf *out, const Buf *body) {
    buf_add(out, body->data, body->length);
    for (size_t at = 0; at + strlen(SECRET) <= body->length; at++)
        if (body->data[at] == *SECRET && memcmp(body->data + at, SECRET, strlen(SECRET)) == 0)
            memset(out->data + at, '*', strlen(SECRET));
}

static Headers begin(ReplyFilter *filter, const char *request_lines) {
    Headers request = headers_of(request_lines);
    mask_add_secret(&filter->mask, SECRET);
    reply_filter_prepare(filter, &request);
    return request;
}

static Error *filter_head(ReplyFilter *filter, const char *lines, ReplyHead *head) {
    head->headers = headers_of(lines);
    return reply_filter_head(filter, false, head);
}

static Error *filter_in_pieces(ReplyFilter *filter, const char *data, size_t length, uint64_t *seed,
                               Buf *out) {
    size_t most = length > 5000 ? 100000 : 1 + random_below(seed, 40);
    Error *err = NULL;
    for (size_t at = 0; !err && !filter->has_ended;) {
        size_t piece = random_below(seed, most + 1);
        piece = MIN(piece, length - at);
        err = reply_filter_body(filter, data + at, &piece, at + piece == length, out);
        at += piece;
    }
    return err;
}

static Error *pass(const char *request_lines, const char *reply_lines, const Buf *body, uint64_t *seed,
                   Buf *out) {
    AUTO_FILTER filter = {0};
    Headers request = begin(&filter, request_lines);
    headers_clear(&request);
    ReplyHead head = {.status = 200};
    Error *err = filter_head(&filter, reply_lines, &head)
                     ?: filter_in_pieces(&filter, buf_text(body), body->length, seed, out);
    headers_clear(&head.headers);
    return err;
}

static void assert_same(const Buf *found, const char *expected, size_t length) {
    assert_int_equal(found->length, length);
    assert_true(memcmp(buf_text(found), expected, length) == 0);
}

static void only_the_secret_changes_however_the_body_is_split_or_packed(void **state) {
    for (uint64_t round = 0, seed = 1; round < 600; round++) {
        AUTO_BUF body = {0};
        AUTO_BUF expected = {0};
        AUTO_BUF packed = {0};
        AUTO_BUF plain = {0};
        AUTO_BUF unpacked = {0};
        add_random_body(&body, &seed, true);
        add_slowly_masked(&expected, &body);
        assert_ok(pass("", "", &body, &seed, &plain));
        assert_same(&plain, buf_text(&expected), expected.length);

        size_t first = random_below(&seed, body.length);
        add_gzip(&packed, buf_text(&body), first, (int)round % 3);
        add_gzip(&packed, buf_text(&body) + first, body.length - first, 1);
        assert_ok(pass("Accept-Encoding: br, GZIP", "Content-Encoding: gzip", &packed, &seed, &unpacked));
        assert_same(&unpacked, buf_text(&expected), expected.length);
    }
}

static void unasked_gzip_passes_whole_or_stops_before_the_secret(void **state) {
    size_t stopped = 0;
    for (uint64_t round = 0, seed = 2; round < 600; round++) {
        AUTO_BUF body = {0};
        AUTO_BUF packed = {0};
        AUTO_BUF passed = {0};
        AUTO_BUF seen = {0};
        add_random_body(&body, &seed, round % 2);
        add_gzip(&packed, buf_text(&body), body.length, (int)round % 3);
        AUTO(Error) err =
            pass("Accept-Encoding: gzip;q=0", "Content-Encoding: gzip", &packed, &seed, &passed);
        const char *secret = memmem(buf_text(&body), body.length, SECRET, strlen(SECRET));
        assert_int_equal(!err, !secret);
        add_gunzipped(&seen, &passed);
        if (secret)
            assert_true(seen.length <= (size_t)(secret - body.data));
        else
            assert_same(&passed, packed.data, packed.length);
        stopped += secret != NULL;
    }
    assert_true(stopped > 100);
}

/* Plays a server, and checks that the client gets bytes `first` to `last` of the masked file. */
static void check_range(const Buf *file, const char *range, int64_t first, int64_t last, uint64_t *seed) {
    AUTO_FILTER filter = {0};
    AUTO(char) line = xformat("Range: bytes=%s", range);
    AUTO_HEADERS request = begin(&filter, line);
    const char *asked = text_after(headers_get(&request, "Range"), "bytes=");
    int64_t total = (int64_t)file->length, start = 0, end = total - 1;
    bool is_suffix = !http_read_number(&asked, &start);
    asked++;
    http_read_number(&asked, &end);
    start = is_suffix ? MAX(total - end, 0) : start;
    end = is_suffix ? total - 1 : MIN(end, total - 1);
    if (start > end)
        return;
    AUTO(char) sent = xformat("Content-Range: bytes %" PRId64 "-%" PRId64 "/%" PRId64, start, end, total);
    ReplyHead head = {.status = 206};
    AUTO_BUF out = {0};
    AUTO_BUF masked = {0};
    assert_ok(filter_head(&filter, sent, &head));
    assert_ok(filter_in_pieces(&filter, file->data + start, (size_t)(end - start + 1), seed, &out));
    add_slowly_masked(&masked, file);
    last = MIN(last, total - 1);
    AUTO(char) expected = first > last
                              ? xformat("bytes */%" PRId64, total)
                              : xformat("bytes %" PRId64 "-%" PRId64 "/%" PRId64, first, last, total);
    assert_string_equal(headers_get(&head.headers, "Content-Range"), expected);
    assert_int_equal(head.status, first > last ? 416 : 206);
    assert_int_equal(head.length, out.length);
    assert_same(&out, masked.data + MIN(first, total), (size_t)MAX(last - first + 1, 0));
    headers_clear(&head.headers);
}

static void a_range_is_that_part_of_the_masked_file(void **state) {
    for (uint64_t round = 0, seed = 3; round < 1000; round++) {
        AUTO_BUF file = {0};
        buf_puts(&file, SECRET);
        add_random_body(&file, &seed, true);
        int total = (int)file.length, first = (int)random_below(&seed, file.length + 5);
        int count = 1 + (int)random_below(&seed, 30);
        AUTO(char) closed = xformat("%d-%d", first, first + count - 1);
        AUTO(char) open = xformat("%d-", first);
        AUTO(char) suffix = xformat("-%d", count);
        check_range(&file, closed, first, first + count - 1, &seed);
        check_range(&file, open, first, total, &seed);
        check_range(&file, suffix, MAX(total - count, 0), total, &seed);
    }
}

static void a_range_that_cannot_be_widened_asks_for_the_whole(void **state) {
    static const char *const cases[] = {"Range: bytes=0-3,4-9",
                                        "Range: bytes=0-3\nRange: bytes=4-9",
                                        "Range: bytes = 0-3",
                                        "Range: bytes=9-3",
                                        "Range: bytes=-",
                                        "Request-Range: bytes=0-3",
                                        "Range: bytes=0-99999999999999999999"};
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_FILTER filter = {0};
        AUTO_HEADERS request = begin(&filter, cases[i]);
        assert_int_equal(request.count, 1);
        assert_string_equal(headers_get(&request, "Accept-Encoding"), "identity");
    }
}

static void the_secret_is_found_in_base64_at_any_offset(void **state) {
    AUTO_FILTER filter = {0};
    mask_add_secret(&filter.mask, SECRET);
    for (int offset = 0; offset < 6; offset++) {
        AUTO(char) text = xformat("%.*s" SECRET " and more", offset, "user::");
        AUTO_BUF encoded = {0};
        base64_add_encoded(&encoded, text, strlen(text));
        mask_text(&filter.mask, encoded.data);
        assert_true(strspn(encoded.data + (offset * 4 + 2) / 3, "*") >= strlen(SECRET) * 4 / 3 - 1);
    }
}

static void headers_lose_the_secret_in_each_spelling(void **state) {
    AUTO_FILTER filter = {0};
    mask_add_secret(&filter.mask, SECRET);
    ReplyHead head = {.status = 302};
    assert_ok(filter_head(&filter,
                          "A: 1 " SECRET "\nA: /?k=abab%2Faab%2Babab-key\nA: \"abab\\/aab+abab-key\"\n"
                          "Connection: X-Hop\nX-Hop: 1\nContent-Length: 12",
                          &head));
    assert_int_equal(head.headers.count, 3);
    assert_int_equal(head.length, 12);
    EACH_OF(head.headers, header)
        assert_null(strstr(header->value, "ab"));
    headers_clear(&head.headers);
}

static void a_piece_waits_only_if_it_may_start_the_secret(void **state) {
    AUTO_FILTER filter = {0};
    AUTO_BUF out = {0};
    mask_add_secret(&filter.mask, SECRET);
    mask_stream(&filter.mask, "data: ab\n\n", 10, true, &out);
    mask_stream(&filter.mask, "data: aba", 9, true, &out);
    assert_string_equal(out.data, "data: ab\n\ndata: ");
}

static void a_reply_that_cannot_be_read_is_refused(void **state) {
    static const char *const cases[][2] = {
        {"Content-Encoding: br", "cannot be checked"},
        {"Content-Encoding: gzip, gzip", "cannot be checked"},
        {"Content-Encoding: identity\nContent-Encoding: zstd", "cannot be checked"},
        {"Transfer-Encoding: gzip, chunked", "other than chunked"},
        {"Content-Length: 1\nContent-Length: 2", "not one number"},
        {"Content-Encoding: gzip", "damaged"},
    };
    for (uint64_t i = 0, seed = 4; i < COUNT(cases); i++) {
        AUTO_BUF out = {0};
        assert_fails(pass("", cases[i][0], &(Buf){"text", 4, 5}, &seed, &out), cases[i][1]);
    }
}

static void without_secrets_nothing_is_asked_or_undone(void **state) {
    AUTO_FILTER filter = {0};
    AUTO_HEADERS request = headers_of("Accept-Encoding: br\nRange: bytes=1-2,4-5");
    reply_filter_prepare(&filter, &request);
    assert_string_equal(request.items[0].value, "br");
    assert_string_equal(request.items[1].value, "bytes=1-2,4-5");
    ReplyHead head = {.status = 200};
    assert_ok(filter_head(&filter, "Content-Encoding: br", &head));
    assert_int_equal(head.headers.count, 1);
    headers_clear(&head.headers);
}

UNIT_MAIN(TEST(only_the_secret_changes_however_the_body_is_split_or_packed),
          TEST(unasked_gzip_passes_whole_or_stops_before_the_secret),
          TEST(a_range_is_that_part_of_the_masked_file),
          TEST(a_range_that_cannot_be_widened_asks_for_the_whole),
          TEST(the_secret_is_found_in_base64_at_any_offset), TEST(headers_lose_the_secret_in_each_spelling),
          TEST(a_piece_waits_only_if_it_may_start_the_secret), TEST(a_reply_that_cannot_be_read_is_refused),
          TEST(without_secrets_nothing_is_asked_or_undone))
