/* Replacing pieces of a file's text. Runs inside the tool host. */
#include "agentd/toolhost/toolhost.h"
#include "agentd/tools/files/line_ends.h"
#include "agentd/tools/files/path_guard.h"
#include "agentd/tools/files/text_file.h"
#include "agentd/tools/files/workspace.h"
#include "lib/base/redact.h"

enum { LINES_LISTED = 20 };

/* Text is sought in `plain`, where every line ends with "\n", and replaced in `text`. */
typedef struct {
    Span text, plain;
    char separator;
    Buf converted; /* holds `plain`, if that differs from `text` */
    Buf wanted;
    size_t at, plain_at; /* one position, in each of the two */
} Finder;

static void finder_clear(Finder *finder) {
    buf_clear(&finder->converted);
    buf_clear(&finder->wanted);
}

static const char *find_from(const Finder *finder, const char *from) {
    const char *end = finder->plain.data + finder->plain.length;
    return memmem(from, (size_t)(end - from), finder->wanted.data, finder->wanted.length);
}

/* Where a position in `plain` lies in `text`. Positions are asked for in order. */
static size_t offset_in_text(Finder *finder, const char *position) {
    for (; finder->plain.data + finder->plain_at < position; finder->plain_at++) {
        bool is_crlf = finder->separator == '\n' && finder->plain.data[finder->plain_at] == '\n' &&
                       finder->text.data[finder->at] == '\r';
        finder->at += is_crlf ? 2 : 1;
    }
    return finder->at;
}

static Error *not_found(const char *old_text) {
    const char *remedy = "read the file again and copy the text exactly";
    if (strstr(old_text, REDACTED))
        remedy = "leave out " REDACTED ", which stands for a secret";
    else if (strstr(old_text, REPLACEMENT_CHARACTER))
        remedy = "leave out U+FFFD, which stands for bytes that could not be decoded";
    return error_remedy(error_new(ERR_NOT_FOUND, "its oldText is not in the file"), "%s", remedy);
}

static Error *ambiguous(const Finder *finder, const char *found) {
    AUTO_BUF lines = {0};
    size_t count = 0, line = 1;
    for (const char *counted = finder->plain.data; found && count < LINES_LISTED;
         found = find_from(finder, found + 1)) {
        line += lines_count((Span){counted, (size_t)(found - counted)}, '\n');
        counted = found;
        buf_printf(&lines, "%s%zu", count++ ? ", " : "", line);
    }
    return error_remedy(error_new(ERR_CONFLICT, "its oldText occurs %s%zu times, at lines %s%s",
                                  found ? "more than " : "", count, lines.data, found ? ", …" : ""),
                        "add text around it until it occurs once, or set replace_all");
}

/* Text that was copied from a CRLF file may stop in the middle of a line end. */
static Span without_half_line_end(const char *text, const Finder *finder) {
    size_t length = strlen(text);
    bool has_crlf = finder->plain.length < finder->text.length;
    return (Span){text, length - (has_crlf && length > 1 && text[length - 1] == '\r')};
}

static Error *apply_edit(Buf *text, const json_t *edit, bool everywhere, size_t *replaced) {
    __attribute__((cleanup(finder_clear))) Finder finder = {.text = {buf_text(text), text->length}};
    finder.separator = line_separator(finder.text);
    finder.plain = finder.text;
    if (memchr(finder.text.data, '\r', finder.text.length)) {
        line_ends_add_as_lf(&finder.converted, finder.text, finder.separator);
        finder.plain = (Span){finder.converted.data, finder.converted.length};
    }
    line_ends_add_as_lf(&finder.wanted, without_half_line_end(jstr(edit, "oldText"), &finder),
                        finder.separator);
    const char *found = find_from(&finder, finder.plain.data);
    if (!found)
        return not_found(jstr(edit, "oldText"));
    if (!everywhere && find_from(&finder, found + 1))
        return ambiguous(&finder, found);
    Span new_text = without_half_line_end(jstr(edit, "newText"), &finder);
    bool adds_lines = memchr(new_text.data, '\n', new_text.length);
    const char *usual = NULL, *line_end = NULL;
    AUTO_BUF edited = {0};
    for (; found; found = find_from(&finder, found + finder.wanted.length), ++*replaced) {
        size_t kept = finder.at, start = offset_in_text(&finder, found);
        if (adds_lines && (!line_end || found > line_end)) { /* once for each line, which may be long */
            usual = line_end_near(finder.text, start, finder.separator);
            line_end = strchrnul(found, '\n');
        }
        Span old = {text->data + start, offset_in_text(&finder, found + finder.wanted.length) - start};
        buf_add(&edited, text->data + kept, start - kept);
        line_ends_add_like(&edited, new_text, old, usual);
        if (edited.length > 2 * TEXT_FILE_LIMIT)
            return error_new(ERR_TOO_LARGE, "the file would grow past %s",
                             size_text(2 * TEXT_FILE_LIMIT).text);
    }
    buf_add(&edited, text->data + finder.at, text->length - finder.at);
    buf_clear(text);
    *text = edited;
    edited = (Buf){0};
    return NULL;
}

static Error *edit_file(const json_t *params, json_t **result) {
    const char *path = jstr(params, "path");
    AUTO(char) real = NULL;
    Error *err = path_guard_find(params, path, true, &real);
    if (err)
        return err;
    __attribute__((unused)) AUTO_FD lock = workspace_lock(real);
    AUTO_TEXT_FILE file = {0};
    if ((err = text_file_read(&file, real, path, TEXT_FILE_LIMIT)))
        return err;
    AUTO_BUF text = {0};
    buf_add(&text, file.text, file.length);
    size_t count = json_array_size(jget(params, "edits")), replaced = 0;
    EACH_ITEM(jget(params, "edits"), edit) {
        bool everywhere = json_is_true(jget(edit, "replace_all") ?: jget(params, "replace_all"));
        err = text_file_check_new_text(&file, jstr(edit, "newText"))
                  ?: apply_edit(&text, edit, everywhere, &replaced);
        if (err)
            return error_wrap(err, "%s is unchanged: edit %zu of %zu", path, edit_index + 1, count);
    }
    if (text.length == file.length && memcmp(buf_text(&text), file.text, file.length) == 0) {
        *result = json_textf("%s is unchanged: the new text is the same, and line ends are kept", path);
        return NULL;
    }
    if ((err = text_file_save(&file, real, path, &text)))
        return err;
    AUTO(char) places = replaced > count ? xformat(", at %zu places", replaced) : xstrdup("");
    *result = json_textf("Made %zu edit%s in %s%s", count, count == 1 ? "" : "s", path, places);
    return NULL;
}

static const HostMethod edit_method = {"files.edit", edit_file};
TABLE_ROW(host_methods, edit_method);
