#include "agentd/tools/files/path_guard.h"

#include <sys/stat.h>

#include "agentd/toolbox/permissions.h"
#include "agentd/toolhost/toolhost.h"
#include "agentd/tools/files/workspace.h"
#include "lib/spec/secret_files.h"

enum { OMISSIONS_NAMED = 20 };

void path_guard_add_params(json_t *params, const ToolCall *call) {
    json_object_set_new(params, HOST_METHOD_FOLDER, json_text(call->workdir));
    json_object_set_new(params, "path_rules", json_share(call->path_rules) ?: json_null());
}

static Verdict judge(const json_t *params, const char *real) {
    const json_t *rules = jget(params, "path_rules");
    if (!rules)
        return (Verdict){0};
    return permissions_judge_path(rules, real, toolhost_workspace(), jstr(params, HOST_METHOD_FOLDER));
}

char *path_guard_by_rules(const json_t *params, const char *real) {
    Verdict verdict = judge(params, real);
    if (verdict.kind == VERDICT_DENY)
        return xformat("denied by the rule \"%s\"", verdict.rule);
    return verdict.kind == VERDICT_ASK ? xformat("needs approval by the rule \"%s\"", verdict.rule) : NULL;
}

char *path_guard_file(const json_t *params, const char *real) {
    char *why = path_guard_by_rules(params, real);
    return !why && path_holds_secrets(real) ? xstrdup("may hold secrets, so it needs approval") : why;
}

/* Whether the path's text alone tells where it leads. */
static bool is_direct(const char *path) {
    AUTO(char) start = xstrdup(path);
    struct stat status;
    for (char *end = start + strlen(start); end; end = strrchr(start, '/')) {
        *end = '\0';
        if (lstat(start, &status) == 0 && S_ISLNK(status.st_mode))
            return false;
    }
    return *path != '~';
}

Error *path_guard_find(const json_t *params, const char *path, bool writing, char **real) {
    AUTO(char) found = NULL;
    Error *err = workspace_resolve(path, writing, &found);
    if (err)
        return err;
    bool is_denied = judge(params, found).kind == VERDICT_DENY;
    struct stat status;
    bool is_folder = stat(found, &status) == 0 && S_ISDIR(status.st_mode);
    AUTO(char) why = NULL;
    if (is_denied || !is_direct(path))
        why = is_folder ? path_guard_by_rules(params, found) : path_guard_file(params, found);
    if (!why) {
        *real = MOVE(found);
        return NULL;
    }
    err = error_new(ERR_FORBIDDEN, "%s leads to %s (%s)", path, path_for_model(found), why);
    return is_denied ? err : error_remedy(err, "use that path, so that the user can be asked");
}

void omissions_add(Omissions *omissions, const char *path, const char *why) {
    if (omissions->count++ < OMISSIONS_NAMED)
        buf_printf(&omissions->named, "%s%s (%s)", omissions->count > 1 ? "; " : "", path, why);
}

void omissions_report(Omissions *omissions, Buf *text) {
    if (omissions->count) {
        bool at_line_start = !text->length || text->data[text->length - 1] == '\n';
        buf_printf(text, "%s[Left out: %s", at_line_start ? "" : "\n", omissions->named.data);
        if (omissions->count > OMISSIONS_NAMED)
            buf_printf(text, "; and %zu more", omissions->count - OMISSIONS_NAMED);
        buf_puts(text, "]");
    }
    buf_clear(&omissions->named);
    omissions->count = 0;
}
