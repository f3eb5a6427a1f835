/* Reading files, a page at a time. Runs inside the tool host. */
#include <unistr.h>

#include "agentd/toolhost/toolhost.h"
#include "agentd/tools/files/line_ends.h"
#include "agentd/tools/files/path_guard.h"
#include "agentd/tools/files/text_file.h"

enum { NUMBERED_LINES = 5000, NUMBER_BYTES = 32 };

/* What to read: past `byte_offset` bytes and then `offset` lines, at most `limit` lines and `room` bytes. */
typedef struct {
    size_t byte_offset, offset, limit, room;
    bool by_lines, numbered;
} Range;

/* With its line end. */
static size_t line_length(const TextFile *file, size_t at, char separator) {
    const char *end = memchr(file->text + at, separator, file->length - at);
    return end ? (size_t)(end - file->text) - at + 1 : file->length - at;
}

static void add_numbered(Buf *out, size_t number, const char *line, size_t length) {
    length -= length && line[length - 1] == '\n';
    length -= length && line[length - 1] == '\r';
    buf_printf(out, "%6zu\t%.*s\n", number, (int)length, line);
}

static void add_range(Buf *out, const TextFile *file, const char *path, Range range) {
    char separator = line_separator((Span){file->text, file->length});
    size_t at = MIN(range.byte_offset, file->length), line = 0,
           room = range.room - (range.numbered ? NUMBER_BYTES : 0);
    for (; line < range.offset && at < file->length; line++)
        at += line_length(file, at, separator);
    bool is_cut = false;
    while (at < file->length && line - range.offset < range.limit && !is_cut) {
        size_t length = line_length(file, at, separator);
        is_cut = out->length + length > room;
        if (is_cut && out->length)
            break;
        if (is_cut)
            length = text_cut(file->text + at, length, room) ?: room;
        line++;
        if (range.numbered)
            add_numbered(out, line, file->text + at, length);
        else
            buf_add(out, file->text + at, length);
        at += length;
    }
    bool is_garbled = u8_check((const uint8_t *)buf_text(out), out->length) && !text_file_is_decoded(file);
    if (at < file->length && range.by_lines && file->text[at - 1] == separator)
        buf_printf(out, "[More follows: read on with offset %zu]", line);
    else if (at < file->length)
        buf_printf(out, "%s[%zu more bytes of %.200s follow: read on with byte_offset %zu]",
                   range.numbered ? "" : "\n", file->length - at, path, at);
    if (is_garbled)
        buf_puts(out, "\n[" REPLACEMENT_CHARACTER " stands for bytes that could not be decoded]");
}

static Error *add_text(Buf *out, const json_t *params, const char *path, Range range) {
    AUTO(char) real = NULL;
    AUTO_TEXT_FILE file = {0};
    Error *err = path_guard_find(params, path, false, &real) ?: text_file_read(&file, real, path, SIZE_MAX);
    if (!err)
        add_range(out, &file, path, range);
    return err;
}

static size_t count_of(const json_t *params, const char *key) {
    return (size_t)MIN(jnum(params, key), 1e18);
}

static Error *read_range(const json_t *params, bool numbers, json_t **result) {
    Range range = {.byte_offset = count_of(params, "byte_offset"),
                   .offset = count_of(params, "offset"),
                   .limit = count_of(params, "limit"),
                   .room = count_of(params, "page")};
    range.numbered = numbers && !range.byte_offset;
    range.by_lines = !range.byte_offset && (numbers || range.offset || range.limit);
    if (!range.limit)
        range.limit = range.numbered ? NUMBERED_LINES : SIZE_MAX;
    AUTO_BUF text = {0};
    Error *err = add_text(&text, params, jstr(params, "path"), range);
    const char *nothing = range.byte_offset || range.offset ? "(end of file)" : "(empty file)";
    if (!err)
        *result = text.length ? json_textn(text.data, text.length) : json_string(nothing);
    return err;
}

static Error *read_file(const json_t *params, json_t **result) {
    return read_range(params, false, result);
}

static Error *read_lines(const json_t *params, json_t **result) {
    return read_range(params, true, result);
}

static Error *read_files(const json_t *params, json_t **result) {
    enum { PAGES_LIMIT = 64 };
    size_t page = count_of(params, "page"), total = 0;
    AUTO(json_t) files = json_array();
    AUTO_BUF plain = {0};
    EACH_ITEM(jget(params, "paths"), item) {
        const char *path = json_string_value(item);
        AUTO_BUF text = {0};
        AUTO(Error) err = total / PAGES_LIMIT > page
                              ? error_new(ERR_TOO_LARGE, "not read: ask for fewer files at once")
                              : add_text(&text, params, path, (Range){.limit = SIZE_MAX, .room = page});
        total += text.length;
        json_t *content = err ? json_text(err->message) : json_textn(buf_text(&text), text.length);
        buf_printf(&plain, "=== %s ===\n%s%s\n\n", path, err ? "Error: " : "", json_string_value(content));
        json_array_append_new(files,
                              json_pack("{s:O, s:o}", "path", item, err ? "error" : "content", content));
    }
    *result = jbool(params, "json") ? MOVE(files) : json_text(buf_text(&plain));
    return NULL;
}

static const HostMethod read_method = {"files.read", read_file},
                        read_many_method = {"files.read_many", read_files},
                        read_lines_method = {"files.read_lines", read_lines};
TABLE_ROW(host_methods, read_method);
TABLE_ROW(host_methods, read_many_method);
TABLE_ROW(host_methods, read_lines_method);
