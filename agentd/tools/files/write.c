/* Changing files. Runs inside the tool host. */
#include <sys/stat.h>

#include "agentd/toolhost/toolhost.h"
#include "agentd/tools/files/place.h"
#include "lib/base/file.h"
#include "lib/base/redact.h"

#define EDIT_LIMIT (32 * MIB)

static Error *write_file(const json_t *params, json_t **result) {
    const char *path = jstr(params, "path"), *content = jstr(params, "content");
    AUTO(char) real = NULL;
    Error *err = place_find(path, true, &real);
    if (err)
        return err;
    AUTO(char) folder = path_parent(real);
    err = dir_create(folder, 0777);
    __attribute__((unused)) AUTO_FD lock = place_lock(real);
    err = err ?: place_write(real, path, content, strlen(content));
    if (!err)
        *result = json_textf("Wrote %zu bytes to %s", strlen(content), path);
    return err;
}

static char *with_line_ends(const char *text, bool crlf) {
    Buf out = {0};
    for (; *text; text++)
        if (*text == '\n' && crlf)
            buf_puts(&out, "\r\n");
        else if (!text_after(text, "\r\n"))
            buf_add(&out, text, 1);
    return buf_take(&out);
}

/* The first place where `wanted` stands: as it is written, or else with the other kind of line end. */
static const char *find_text(const Buf *content, const char *wanted, size_t *length) {
    AUTO(char) with_lf = with_line_ends(wanted, false);
    AUTO(char) with_crlf = with_line_ends(wanted, true);
    const char *forms[] = {wanted, with_crlf, with_lf};
    for (size_t i = 0; i < COUNT(forms); i++) {
        const char *found = memmem(buf_text(content), content->length, forms[i], *length = strlen(forms[i]));
        if (!found)
            continue;
        bool splits_line_end = found > content->data && text_after(found - 1, "\r\n");
        *length += splits_line_end;
        return found - splits_line_end;
    }
    return NULL;
}

static bool ends_lines_with_crlf(const Buf *content, size_t at) {
    const char *end =
        memchr(content->data + at, '\n', content->length - at) ?: memrchr(content->data, '\n', at);
    return end && end > content->data && end[-1] == '\r';
}

static Error *apply_edit(Buf *content, const json_t *edit, bool *repeated) {
    const char *old_text = jstr(edit, "oldText");
    size_t length;
    const char *found = find_text(content, old_text, &length);
    if (!found)
        return error_remedy(error_new(ERR_NOT_FOUND, "its oldText is not in the file"), "%s",
                            strstr(old_text, REDACTED) ? "leave out " REDACTED ", which stands for a secret"
                                                       : "read the file again and copy the text exactly");
    size_t at = (size_t)(found - content->data), rest = content->length - at - length;
    *repeated = *repeated || memmem(found + length, rest, found, length);
    AUTO(char) new_text = with_line_ends(jstr(edit, "newText"), ends_lines_with_crlf(content, at));
    Buf edited = {0};
    buf_add(&edited, content->data, at);
    buf_puts(&edited, new_text);
    buf_add(&edited, found + length, rest);
    buf_clear(content);
    *content = edited;
    return NULL;
}

static Error *edit_file(const json_t *params, json_t **result) {
    const char *path = jstr(params, "path");
    AUTO(char) real = NULL;
    AUTO_BUF content = {0};
    Error *err = place_find(path, true, &real);
    if (err)
        return err;
    __attribute__((unused)) AUTO_FD lock = place_lock(real);
    bool repeated = false;
    size_t count = json_array_size(jget(params, "edits"));
    err = place_read_text(real, path, EDIT_LIMIT, &content);
    EACH_ITEM(jget(params, "edits"), edit)
        err = err
                  ?: error_wrap(apply_edit(&content, edit, &repeated), "%s is unchanged: edit %zu of %zu",
                                path, edit_index + 1, count);
    err = err ?: place_write(real, path, buf_text(&content), content.length);
    if (!err)
        *result =
            json_textf("Made %zu edit%s in %s%s", count, count == 1 ? "" : "s", path,
                       repeated ? ". An oldText stood there more than once; the first was changed" : "");
    return err;
}

/* For the daemon, which alone knows the secrets, to look for them. A missing file is empty. */
static Error *peek_file(const json_t *params, json_t **result) {
    const char *path = jstr(params, "path");
    AUTO(char) real = NULL;
    AUTO_BUF content = {0};
    Error *err = place_find(path, true, &real);
    if (!err && access(real, F_OK) == 0)
        err = place_read(real, path, EDIT_LIMIT, &content);
    if (!err)
        *result = json_textn(buf_text(&content), content.length);
    return err;
}

static Error *create_folder(const char *real, const char *path) {
    struct stat status;
    if (stat(real, &status) == 0 && !S_ISDIR(status.st_mode))
        return error_new(ERR_CONFLICT, "%s exists and is not a directory", path);
    return dir_create(real, 0777);
}

static Error *remove_folder(const char *real, const char *path) {
    AUTO(char) root = place_root(real);
    struct stat status;
    if (text_is(root, real))
        return error_new(ERR_FORBIDDEN, "%s is the workspace or a volume, and must stay", path);
    if (lstat(path, &status) == 0 && S_ISLNK(status.st_mode))
        return error_new(ERR_INVALID, "%s is a link, not a directory", path);
    return rmdir(real) < 0 ? error_errno("remove %s", path) : NULL;
}

static Error *change_folders(const json_t *params, Error *(*change)(const char *real, const char *path),
                             const char *done, json_t **result) {
    AUTO_BUF report = {0};
    EACH_ITEM(jget(params, "paths"), item) {
        const char *path = json_string_value(item);
        AUTO(char) real = NULL;
        Error *err = place_find(path, true, &real) ?: change(real, path);
        if (err)
            return error_wrap(err, "%sStopped", buf_text(&report));
        buf_printf(&report, "%s %s\n", done, path);
    }
    *result = json_text(buf_text(&report));
    return NULL;
}

static Error *create_folders(const json_t *params, json_t **result) {
    return change_folders(params, create_folder, "Created", result);
}

static Error *remove_folders(const json_t *params, json_t **result) {
    return change_folders(params, remove_folder, "Removed", result);
}

static const HostMethod write_method = {"files.write", write_file}, edit_method = {"files.edit", edit_file},
                        peek_method = {"files.peek", peek_file},
                        mkdir_method = {"files.mkdir", create_folders},
                        rmdir_method = {"files.rmdir", remove_folders};
TABLE_ROW(host_methods, write_method);
TABLE_ROW(host_methods, edit_method);
TABLE_ROW(host_methods, peek_method);
TABLE_ROW(host_methods, mkdir_method);
TABLE_ROW(host_methods, rmdir_method);
