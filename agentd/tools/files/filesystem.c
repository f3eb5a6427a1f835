/* The file tools, as the daemon sees them. Each names the tool host's `method` that does its work. */
#include <fnmatch.h>

#include "agentd/toolbox/overflow.h"
#include "agentd/toolbox/toolset.h"
#include "agentd/toolhost/run_program.h"
#include "agentd/toolhost/toolhost.h"
#include "agentd/tools/files/path_guard.h"
#include "agentd/tools/files/workspace.h"
#include "lib/base/embed.h"
#include "lib/base/file.h"
#include "lib/base/redact.h"

enum { POST_EDIT_TIMEOUT_MS = 120000 };

EMBED(filesystem_definitions, "agentd/tools/files/filesystem.json");

typedef struct {
    Op op;
    const ToolCall *call;
    json_t *report;
    size_t next_command; /* in `post_edit` */
} FileCall;

static void run_next_command(FileCall *file);

static const json_t *command_at(const FileCall *file, size_t index) {
    return json_array_get(jget(file->call->toolset->config, "post_edit"), index);
}

static void command_ended(Error *err, json_t *output, void *self) {
    FileCall *file = self;
    json_decref(output);
    if (err || op_stopped(&file->op))
        op_finish(&file->op,
                  error_wrap(err, "%s\nThe change is saved, but the post_edit command `%s` failed",
                             json_string_value(file->report),
                             jstr(command_at(file, file->next_command - 1), "cmd")),
                  NULL);
    else
        run_next_command(file);
}

static bool command_applies(const json_t *command, const char *path) {
    const char *glob = jstr_or(command, "path", "*"), *name = strrchr(path, '/');
    return fnmatch(glob, name ? name + 1 : path, 0) == 0 ||
           (strchr(glob, '/') && fnmatch(glob, path, 0) == 0);
}

static void run_next_command(FileCall *file) {
    const char *path = jstr(file->call->arguments, "path");
    const json_t *command;
    while ((command = command_at(file, file->next_command++)) && !command_applies(command, path))
        continue;
    if (!command) {
        op_finish(&file->op, NULL, json_incref(file->report));
        return;
    }
    const char *folder = file->call->workdir ?: toolhost_workspace();
    AUTO(char) whole = path_join(folder, path);
    /* Commands are written with a bare $path or $file, so it must stay one word and never read as an option.
     */
    const char *line = jstr_or(command, "cmd", "");
    const char *used = strstr(line, "$file") || strstr(line, "${file") ? whole : path;
    AUTO(char) script = xformat("%s%s", strpbrk(used, " \t\n*?[") ? "IFS=; set -f; " : "", line);
    AUTO(json_t) env =
        json_pack("{s:s+, s:o}", "path", *path == '-' ? "./" : "", path, "file", json_text(whole));
    program_run_start((Program){.command = script, .env = env, .cwd = file->call->workdir}, NULL,
                      POST_EDIT_TIMEOUT_MS, THEN(file, command_ended));
}

static void worked(Error *err, json_t *result, void *self) {
    FileCall *file = self;
    if (err || op_stopped(&file->op) || !jbool(file->call->tool->details, "edits")) {
        op_finish(&file->op, err, result);
        return;
    }
    file->report = result;
    run_next_command(file);
}

static void ask_host(FileCall *file, const char *method, OpDone *done) {
    const ToolCall *call = file->call;
    AUTO(json_t) params = json_copy((json_t *)call->arguments);
    json_object_set_new(params, "ignore_vcs",
                        json_boolean(!json_is_false(json_object_get(call->toolset->config, "ignore_vcs"))));
    json_object_set_new(params, "page", json_integer((json_int_t)overflow_page(call->spec)));
    path_guard_add_params(params, call);
    workspace_call_start(method, params, THEN(file, done));
}

static void work(FileCall *file) {
    ask_host(file, jstr(file->call->tool->details, "method"), worked);
}

static void peeked(Error *err, json_t *taken_content, void *self) {
    AUTO(json_t) content = taken_content;
    FileCall *file = self;
    if (json_is_string(content) && redact_finds(json_string_value(content), json_string_length(content)))
        err = error_remedy(error_new(ERR_FORBIDDEN,
                                     "%s is unchanged: it holds a secret that you see as " REDACTED
                                     ", and writing that marker would destroy it",
                                     jstr(file->call->arguments, "path")),
                           "edit only the text around it");
    if (err || op_stopped(&file->op))
        op_finish(&file->op, err, NULL);
    else
        work(file);
}

static bool writes_marker(const json_t *arguments) {
    EACH_ITEM(jget(arguments, "edits"), edit)
        if (strstr(jstr_or(edit, "newText", ""), REDACTED))
            return true;
    return strstr(jstr_or(arguments, "content", ""), REDACTED);
}

static void file_call_clear(void *self) {
    json_decref(((FileCall *)self)->report);
}

static Op *call_start(const ToolCall *call, Then then) {
    static const OpType type = {.size = sizeof(FileCall), .clear = file_call_clear};
    FileCall *file = op_new(&type, then);
    file->call = call;
    if (jbool(call->tool->details, "edits") && writes_marker(call->arguments))
        ask_host(file, "files.peek", peeked);
    else
        work(file);
    return &file->op;
}

static void open_toolset(Toolset *toolset) {
    toolset_offer_defined(toolset, filesystem_definitions, toolset->type->name);
}

static const ToolsetType filesystem = {.name = "filesystem", .open = open_toolset, .call_start = call_start},
                         builtin_filesystem = {
                             .name = "builtin:filesystem", .open = open_toolset, .call_start = call_start};
TABLE_ROW(toolset_types, filesystem);
TABLE_ROW(toolset_types, builtin_filesystem);
