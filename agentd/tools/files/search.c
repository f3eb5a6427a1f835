/* Searching the text of files. Runs inside the tool host. */
#define PCRE2_CODE_UNIT_WIDTH 8
#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <pcre2.h>
#include <sys/stat.h>
#include <unistr.h>

#include "agentd/toolhost/toolhost.h"
#include "agentd/tools/files/place.h"
#include "agentd/tools/files/walk.h"

enum { CHUNK_BYTES = 256 * 1024, PREVIEW_BYTES = 300, PREVIEW_LEAD = 100 };
#define LINE_LIMIT (64 * MIB)

typedef struct {
    pcre2_code *regex;
    pcre2_match_data *match;
    bool by_line;
    const char *prefix; /* of the paths shown */
    const char *path;
    size_t line; /* the number of the first line in `window` */
    Buf window, found;
    Error *err;
} Search;

static size_t count_lines(const char *at, const char *end) {
    size_t count = 0;
    for (; (at = memchr(at, '\n', (size_t)(end - at))); at++)
        count++;
    return count;
}

static void add_match(Search *search, const char *line, const char *hit, const char *end) {
    size_t before = (size_t)(hit - line);
    end -= end > hit && end[-1] == '\r';
    const char *from = end - line > PREVIEW_BYTES && before > PREVIEW_LEAD
                           ? line + text_cut(line, before, before - PREVIEW_LEAD)
                           : line;
    size_t shown = text_cut(from, (size_t)(end - from), PREVIEW_BYTES);
    buf_printf(&search->found, "%s%s:%zu:%zu: %s%.*s%s\n", search->prefix, search->path, search->line,
               u8_mbsnlen((const uint8_t *)line, before) + 1, from > line ? "…" : "", (int)shown, from,
               from + shown < end ? "…" : "");
}

static bool is_done(const Search *search) {
    return search->err || search->found.length > WALK_OUTPUT_LIMIT;
}

/* Where the first match starts, or NULL. */
static const char *find(Search *search, const char *text, const char *end) {
    int code = pcre2_match(search->regex, (PCRE2_SPTR)text, (size_t)(end - text), 0, 0, search->match, NULL);
    if (code < PCRE2_ERROR_NOMATCH)
        search->err = error_new(ERR_INVALID, "the regular expression takes too much work on %s%s",
                                search->prefix, search->path);
    return code < 0 ? NULL : text + pcre2_get_ovector_pointer(search->match)[0];
}

static const char *find_by_line(Search *search, const char *at, const char *end) {
    const char *hit = NULL;
    for (const char *line_end; at < end && !hit && !search->err; at = line_end + (line_end < end)) {
        line_end = memchr(at, '\n', (size_t)(end - at)) ?: end;
        hit = find(search, at, line_end - (line_end > at && line_end[-1] == '\r'));
    }
    return hit;
}

/* Reports each line's first match. `more`: lines follow, so those here must be counted. */
static void search_lines(Search *search, const char *text, size_t length, bool more) {
    const char *at = text, *end = text + length;
    while (at < end && !is_done(search)) {
        const char *hit = search->by_line ? find_by_line(search, at, end) : find(search, at, end);
        if (!hit || (hit == end && end[-1] == '\n'))
            break;
        const char *before = memrchr(at, '\n', (size_t)(hit - at)), *line = before ? before + 1 : at;
        const char *line_end = memchr(hit, '\n', (size_t)(end - hit)) ?: end;
        search->line += count_lines(at, line);
        add_match(search, line, hit, line_end);
        search->line++;
        at = line_end + (line_end < end);
    }
    if (more)
        search->line += count_lines(at, end);
}

static void search_file(Search *search, int fd) {
    Buf *window = &search->window;
    search->line = 1;
    for (bool first = true, more = true; more && !is_done(search); first = false) {
        char *fresh = buf_reserve(window, CHUNK_BYTES);
        ssize_t got = read(fd, fresh, CHUNK_BYTES);
        if (got < 0 || (first && memchr(fresh, '\0', (size_t)got)))
            break;
        buf_resize(window, window->length + (size_t)got);
        more = got == CHUNK_BYTES;
        const char *last = more ? memrchr(fresh, '\n', (size_t)got) : NULL;
        size_t whole = last                                  ? (size_t)(last - window->data) + 1
                       : more && window->length < LINE_LIMIT ? 0
                                                             : window->length;
        size_t mark = whole && search->line == 1 && text_after(window->data, BYTE_ORDER_MARK)
                          ? strlen(BYTE_ORDER_MARK)
                          : 0;
        search_lines(search, window->data + mark, whole - mark, more);
        buf_consume(window, whole);
    }
    buf_resize(window, 0);
}

static WalkStep search_entry(const WalkEntry *entry, void *user) {
    Search *search = user;
    AUTO_FD fd = entry->type == DT_REG
                     ? openat(entry->folder, entry->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)
                     : -1;
    search->path = entry->path;
    if (fd >= 0)
        search_file(search, fd);
    return is_done(search) ? WALK_STOP : WALK_ON;
}

/* Searching many lines at once is faster, and gives the same unless the expression can see past a line's end.
 */
static bool may_cross_lines(const char *regex) {
    for (const char *at = regex; (at = strchr(at, '\\')) && at[1]; at += 2)
        if (isalnum((unsigned char)at[1]) && !strchr("bBdwS", at[1]))
            return true;
    return strstr(regex, "[^") || strstr(regex, "[:") || strstr(regex, "(*") || strpbrk(regex, "\t\r\n") ||
           (strstr(regex, "(?") && (!text_after(regex, "(?i)") || strstr(regex + 1, "(?")));
}

static Error *compile(Search *search, const char *query, bool is_regex) {
    int code;
    size_t offset;
    pcre2_compile_context *context = pcre2_compile_context_create(NULL);
    pcre2_set_newline(context, PCRE2_NEWLINE_ANYCRLF);
    search->regex = pcre2_compile((PCRE2_SPTR)query, strlen(query),
                                  is_regex ? PCRE2_MULTILINE | PCRE2_MATCH_INVALID_UTF : PCRE2_LITERAL, &code,
                                  &offset, context);
    pcre2_compile_context_free(context);
    if (!search->regex) {
        PCRE2_UCHAR reason[128];
        pcre2_get_error_message(code, reason, sizeof reason);
        return error_new(ERR_INVALID, "invalid regular expression at offset %zu: %s", offset, reason);
    }
    search->by_line = is_regex && may_cross_lines(query);
    pcre2_jit_compile(search->regex, PCRE2_JIT_COMPLETE);
    search->match = pcre2_match_data_create(1, NULL);
    return NULL;
}

static Error *search_path(Search *search, const json_t *params) {
    const char *path = jstr(params, "path");
    AUTO(char) real = NULL;
    struct stat status;
    Error *err = place_find(path, false, &real);
    if (err)
        return err;
    if (stat(real, &status) == 0 && S_ISDIR(status.st_mode)) {
        bool here = !*path || text_is(path, ".") || text_is(path, "./");
        AUTO(char) prefix = here ? xstrdup("") : xformat("%s%s", path, text_ends_with(path, "/") ? "" : "/");
        search->prefix = prefix;
        return walk_folder(params, search_entry, search);
    }
    AUTO_FD fd = -1;
    search->prefix = "";
    search->path = path;
    char start[PROBE_BYTES];
    err = place_open(real, path, &fd);
    ssize_t got = err ? 0 : pread(fd, start, sizeof start, 0);
    if (!(err = err ?: place_check_text(path, start, (size_t)MAX(got, 0))))
        search_file(search, fd);
    return err;
}

static Error *search_files(const json_t *params, json_t **result) {
    Search search = {0};
    Error *err = compile(&search, jstr(params, "query"), jbool(params, "is_regex")) ?: search_path(&search, params) ?: search.err;
    if (search.found.length > WALK_OUTPUT_LIMIT)
        buf_puts(&search.found, "[There is more: narrow the search]");
    if (!err)
        *result = json_text(search.found.length ? search.found.data : "No results found");
    pcre2_match_data_free(search.match);
    pcre2_code_free(search.regex);
    buf_clear(&search.window);
    buf_clear(&search.found);
    return err;
}

static const HostMethod search_method = {"files.search", search_files};
TABLE_ROW(host_methods, search_method);
