/* Searching the text of files. Runs inside the tool host. */
#define PCRE2_CODE_UNIT_WIDTH 8
#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <pcre2.h>
#include <sys/stat.h>
#include <unistr.h>

#include "agentd/toolhost/toolhost.h"
#include "agentd/tools/files/line_ends.h"
#include "agentd/tools/files/path_guard.h"
#include "agentd/tools/files/text_file.h"
#include "agentd/tools/files/walk.h"
#include "agentd/tools/files/workspace.h"

enum { CHUNK_BYTES = 256 * 1024, PREVIEW_BYTES = 300, PREVIEW_LEAD = 100 };

typedef struct {
    pcre2_code *regex;
    pcre2_match_data *match;
    bool by_line;
    const char *prefix; /* of the paths shown */
    const char *path;
    char separator; /* of this file's lines */
    size_t line;    /* the number of the next line to search */
    Buf found;
    const json_t *params;
    Omissions omissions;
    Error *err;
} Search;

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
        line_end = memchr(at, search->separator, (size_t)(end - at)) ?: end;
        hit = find(search, at, line_end - (line_end > at && line_end[-1] == '\r'));
    }
    return hit;
}

/* Reports each line's first match. `more`: lines follow, so those here must be counted. */
static void search_lines(Search *search, const char *text, size_t length, bool more) {
    const char *at = text, *end = text + length;
    while (at < end && !is_done(search)) {
        const char *hit = search->by_line ? find_by_line(search, at, end) : find(search, at, end);
        if (!hit || (hit == end && end[-1] == search->separator))
            break;
        const char *before = memrchr(at, search->separator, (size_t)(hit - at)),
                   *line = before ? before + 1 : at;
        const char *line_end = memchr(hit, search->separator, (size_t)(end - hit)) ?: end;
        search->line += lines_count((Span){at, (size_t)(line - at)}, search->separator);
        add_match(search, line, hit, line_end);
        search->line++;
        at = line_end + (line_end < end);
    }
    if (more)
        search->line += lines_count((Span){at, (size_t)(end - at)}, search->separator);
}

/* In chunks of whole lines, as PCRE2 may go over all of its subject at each match. */
static Error *search_file(Search *search, int fd) {
    AUTO_TEXT_FILE file = {0};
    Error *err = text_file_load(&file, fd, search->path);
    if (err)
        return err;
    search->line = 1;
    search->separator = line_separator((Span){file.text, file.length});
    for (size_t at = 0, next; at < file.length && !is_done(search); at = next) {
        next = MIN(at + CHUNK_BYTES, file.length);
        const char *line_end = memchr(file.text + next, search->separator, file.length - next);
        next = line_end ? (size_t)(line_end - file.text) + 1 : file.length;
        search_lines(search, file.text + at, next - at, next < file.length);
    }
    return NULL;
}

/* Why the file could not be searched, or NULL, also for a binary one. The caller frees the text. */
static char *try_to_search(Search *search, const WalkEntry *entry) {
    AUTO_FD fd = openat(entry->folder, entry->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return xstrdup(strerror(errno));
    search->path = entry->path;
    AUTO(Error) err = search_file(search, fd);
    return err && err->kind != ERR_INVALID ? xstrdup(err->message) : NULL;
}

static WalkStep search_entry(const WalkEntry *entry, void *user) {
    Search *search = user;
    AUTO(char) why = NULL;
    if (entry->type == DT_DIR)
        why = path_guard_by_rules(search->params, entry->real);
    else if (entry->type == DT_REG)
        why = path_guard_file(search->params, entry->real) ?: try_to_search(search, entry);
    if (!why)
        return is_done(search) ? WALK_STOP : WALK_ON;
    AUTO(char) shown = xformat("%s%s%s", search->prefix, entry->path, entry->type == DT_DIR ? "/" : "");
    omissions_add(&search->omissions, shown, why);
    return WALK_SKIP;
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
    Error *err = path_guard_find(params, path, false, &real);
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
    return workspace_open(real, path, &fd) ?: search_file(search, fd);
}

static Error *search_files(const json_t *params, json_t **result) {
    Search search = {.params = params};
    Error *err = compile(&search, jstr(params, "query"), jbool(params, "is_regex")) ?: search_path(&search, params) ?: search.err;
    if (search.found.length > WALK_OUTPUT_LIMIT)
        buf_puts(&search.found, "[There is more: narrow the search]");
    if (!search.found.length)
        buf_puts(&search.found, "No results found");
    omissions_report(&search.omissions, &search.found);
    if (!err)
        *result = json_text(search.found.data);
    pcre2_match_data_free(search.match);
    pcre2_code_free(search.regex);
    buf_clear(&search.found);
    return err;
}

static const HostMethod search_method = {"files.search", search_files};
TABLE_ROW(host_methods, search_method);
