/* Reading files, a page at a time. Runs inside the tool host. */

#include "agentd/toolhost/toolhost.h"
#include "agentd/tools/files/place.h"

enum { DEFAULT_LINES = 5000, CHUNK_BYTES = 65536 };

typedef struct {
    int fd;
    const char *path;
    off_t at, size;
} Source;

static Error *read_at(const Source *source, size_t length, Buf *out) {
    ssize_t got = pread(source->fd, buf_reserve(out, length), length, source->at);
    if (got < 0)
        return error_errno("read %s", source->path);
    buf_resize(out, out->length + (size_t)got);
    return NULL;
}

/* The caller closes `source->fd`, even on failure. */
static Error *source_open(Source *source, const char *path, off_t from) {
    *source = (Source){.fd = -1, .path = path};
    AUTO(char) real = NULL;
    AUTO_BUF start = {0};
    Error *err = place_find(path, false, &real) ?: place_open(real, path, &source->fd)
                     ?: read_at(source, CHUNK_BYTES, &start) ?: place_check_text(path, start.data, start.length);
    if (err)
        return err;
    source->size = lseek(source->fd, 0, SEEK_END);
    source->at = from ?: text_after(start.data, BYTE_ORDER_MARK) ? (off_t)strlen(BYTE_ORDER_MARK) : 0;
    return NULL;
}

/* At most `room` bytes, ending with a line if that is not the file's end and a line ends in them. */
static Error *read_page(const Source *source, size_t room, Buf *page) {
    Error *err = read_at(source, (size_t)MAX(MIN((off_t)room + 1, source->size - source->at), 1), page);
    if (err || page->length <= room)
        return err;
    const char *line_end = memrchr(page->data, '\n', room);
    buf_resize(page, line_end ? (size_t)(line_end - page->data) + 1 : text_cut(page->data, page->length, room) ?: room);
    return NULL;
}

static Error *add_text(Buf *out, const char *path, off_t from, size_t room) {
    Source source;
    AUTO_BUF page = {0};
    Error *err = source_open(&source, path, from) ?: read_page(&source, room, &page);
    fd_close(&source.fd);
    if (err)
        return err;
    buf_add(out, page.data, page.length);
    off_t next = source.at + (off_t)page.length;
    if (next < source.size)
        buf_printf(out, "\n[%lld more bytes of %.200s follow: read on with byte_offset %lld]",
                   (long long)(source.size - next), path, (long long)next);
    return NULL;
}

static Error *read_file(const json_t *params, json_t **result) {
    AUTO_BUF text = {0};
    Error *err =
        add_text(&text, jstr(params, "path"), jint(params, "byte_offset"), (size_t)jint(params, "page"));
    if (!err)
        *result = text.length ? json_textn(text.data, text.length)
                              : json_string(jint(params, "byte_offset") ? "(end of file)" : "(empty file)");
    return err;
}

static Error *read_files(const json_t *params, json_t **result) {
    enum { PAGES_LIMIT = 64 };
    size_t page = (size_t)jint(params, "page"), total = 0;
    AUTO(json_t) files = json_array();
    AUTO_BUF plain = {0};
    EACH_ITEM(jget(params, "paths"), item) {
        const char *path = json_string_value(item);
        AUTO_BUF text = {0};
        AUTO(Error) err = total / PAGES_LIMIT > page
                              ? error_new(ERR_TOO_LARGE, "not read: ask for fewer files at once")
                              : add_text(&text, path, 0, page);
        total += text.length;
        json_t *content = err ? json_text(err->message) : json_textn(buf_text(&text), text.length);
        buf_printf(&plain, "=== %s ===\n%s%s\n\n", path, err ? "Error: " : "", json_string_value(content));
        json_array_append_new(files,
                              json_pack("{s:O, s:o}", "path", item, err ? "error" : "content", content));
    }
    *result = jbool(params, "json") ? MOVE(files) : json_text(buf_text(&plain));
    return NULL;
}

static Error *skip_lines(Source *source, int64_t count) {
    while (count > 0) {
        AUTO_BUF chunk = {0};
        Error *err = read_at(source, CHUNK_BYTES, &chunk);
        if (err || !chunk.length)
            return err;
        const char *at = chunk.data, *end = at + chunk.length;
        while (count > 0 && at < end) {
            const char *line_end = memchr(at, '\n', (size_t)(end - at));
            count -= line_end != NULL;
            at = line_end ? line_end + 1 : end;
        }
        source->at += at - chunk.data;
    }
    return NULL;
}

static Error *read_lines(const json_t *params, json_t **result) {
    enum { NUMBER_BYTES = 32 };
    if (jget(params, "byte_offset"))
        return read_file(params, result);
    int64_t first = MIN(jint(params, "offset"), INT32_MAX), line = first;
    size_t room = (size_t)jint(params, "page") - NUMBER_BYTES, used = 0;
    Source source;
    AUTO_BUF page = {0};
    AUTO_BUF text = {0};
    Error *err = source_open(&source, jstr(params, "path"), 0) ?: skip_lines(&source, first) ?: read_page(&source, room, &page);
    fd_close(&source.fd);
    if (err)
        return err;
    while (used < page.length && line - first < jint_or(params, "limit", DEFAULT_LINES)) {
        const char *at = page.data + used,
                   *end = memchr(at, '\n', page.length - used) ?: page.data + page.length;
        if (used && text.length + (size_t)(end - at) > room)
            break;
        buf_printf(&text, "%6lld\t%.*s\n", (long long)++line, (int)(end - at) - (end > at && end[-1] == '\r'),
                   at);
        used = MIN((size_t)(end - page.data) + 1, page.length);
    }
    off_t next = source.at + (off_t)used;
    bool at_line = used && page.data[used - 1] == '\n';
    if (next < source.size)
        buf_printf(&text, "[More follows: read on with %s %lld]", at_line ? "offset" : "byte_offset",
                   (long long)(at_line ? line : next));
    *result = json_text(text.length ? text.data : first ? "(end of file)" : "(empty file)");
    return NULL;
}

static const HostMethod read_method = {"files.read", read_file},
                        read_many_method = {"files.read_many", read_files},
                        read_lines_method = {"files.read_lines", read_lines};
TABLE_ROW(host_methods, read_method);
TABLE_ROW(host_methods, read_many_method);
TABLE_ROW(host_methods, read_lines_method);
