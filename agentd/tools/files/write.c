/* Writing whole files, and making and removing folders. Runs inside the tool host. */
#include <sys/stat.h>

#include "agentd/toolhost/toolhost.h"
#include "agentd/tools/files/line_ends.h"
#include "agentd/tools/files/path_guard.h"
#include "agentd/tools/files/text_file.h"
#include "agentd/tools/files/workspace.h"
#include "lib/base/file.h"

/* A file that is missing, unreadable or not text has no encoding or line ends to keep. */
static void load_old_text(TextFile *file, const char *real) {
    AUTO(Error) err = text_file_read(file, real, real, SIZE_MAX);
    if (err)
        file->length = 0;
}

static Error *write_file(const json_t *params, json_t **result) {
    const char *path = jstr(params, "path"), *content = jstr(params, "content");
    AUTO(char) real = NULL;
    Error *err = path_guard_find(params, path, true, &real);
    if (err)
        return err;
    AUTO(char) folder = path_parent(real);
    if ((err = dir_create(folder, 0777)))
        return err;
    __attribute__((unused)) AUTO_FD lock = workspace_lock(real);
    AUTO_TEXT_FILE old = {0};
    load_old_text(&old, real);
    if (old.is_marked)
        content = text_after(content, BYTE_ORDER_MARK) ?: content;
    AUTO_BUF text = {0};
    line_ends_add_like_file(&text, (Span){content, strlen(content)}, (Span){old.text, old.length});
    err = error_wrap(text_file_check_new_text(&old, content), "%s is unchanged", path)
              ?: text_file_save(&old, real, path, &text);
    if (!err)
        *result = json_textf("Wrote %zu bytes to %s%s", strlen(content), path,
                             text_is(buf_text(&text), content) ? "" : ", with the line ends that it had");
    return err;
}

/* For the daemon, which alone knows the secrets, to look for them. A missing file is empty. */
static Error *peek_file(const json_t *params, json_t **result) {
    const char *path = jstr(params, "path");
    AUTO(char) real = NULL;
    AUTO_TEXT_FILE file = {0};
    Error *err = path_guard_find(params, path, true, &real);
    if (!err && access(real, F_OK) == 0)
        err = text_file_read(&file, real, path, TEXT_FILE_LIMIT);
    if (!err)
        *result = json_textn(file.text ?: "", file.length);
    return err;
}

static Error *create_folder(const char *real, const char *path) {
    struct stat status;
    if (stat(real, &status) == 0 && !S_ISDIR(status.st_mode))
        return error_new(ERR_CONFLICT, "%s exists and is not a directory", path);
    return dir_create(real, 0777);
}

static Error *remove_folder(const char *real, const char *path) {
    AUTO(char) root = workspace_root_of(real);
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
        Error *err = path_guard_find(params, path, true, &real) ?: change(real, path);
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

static const HostMethod write_method = {"files.write", write_file}, peek_method = {"files.peek", peek_file},
                        mkdir_method = {"files.mkdir", create_folders},
                        rmdir_method = {"files.rmdir", remove_folders};
TABLE_ROW(host_methods, write_method);
TABLE_ROW(host_methods, peek_method);
TABLE_ROW(host_methods, mkdir_method);
TABLE_ROW(host_methods, rmdir_method);
