/* Python looks for every module beside the script first. In the workspace's top folder, which cannot be made
 * read-only, a tool could leave a json.py there, and so run as a hook or beside a server's secret. */
#include <regex.h>

#include "lib/base/file.h"
#include "swarmctl/sandbox/parts.h"
#include "swarmctl/terminal/output.h"

#define SAFE_PATH "PYTHONSAFEPATH"

static bool is_module_in(const char *folder, const char *name) {
    AUTO(char) path = path_join(folder, name);
    AUTO(char) file = xformat("%s.py", path);
    return access(path, F_OK) == 0 || access(file, F_OK) == 0;
}

/* The first module that `source` imports from `folder`, or NULL. The caller frees it. */
static char *module_from(const char *source, const char *folder) {
    regex_t statement;
    regcomp(&statement, "^[ \t]*(from[ \t]+([[:alnum:]_]+)|import[ \t]+([[:alnum:]_., \t]+))",
            REG_EXTENDED | REG_NEWLINE);
    char *found = NULL;
    for (regmatch_t at[4]; !found && regexec(&statement, source, COUNT(at), at, 0) == 0;
         source += at[0].rm_eo) {
        regmatch_t list = at[2].rm_so >= 0 ? at[2] : at[3];
        AUTO(char) names = xstrndup(source + list.rm_so, (size_t)(list.rm_eo - list.rm_so));
        for (char *rest = names, *name; !found && (name = strsep(&rest, ","));) {
            name += strspn(name, " \t");
            name[strcspn(name, ". \t")] = '\0';
            if (*name && is_module_in(folder, name))
                found = xstrdup(name);
        }
    }
    regfree(&statement);
    return found;
}

void imports_protect(const char *workspace, const char *script, json_t *runner) {
    if (!workspace || !script || !text_ends_with(script, ".py") || jget(jget(runner, "env"), SAFE_PATH))
        return;
    AUTO(char) named = path_join(workspace, script);
    AUTO(char) path = sandbox_resolve(named);
    AUTO(char) folder = path_parent(path);
    AUTO(char) top = sandbox_resolve(workspace);
    AUTO_BUF source = {0};
    AUTO(Error) unread = text_is(folder, top) ? file_read(path, 16 * MIB, &source) : NULL;
    if (unread || !source.length)
        return;
    AUTO(char) module = module_from(source.data, folder);
    if (module) {
        output_progress(
            "warning: %s imports %s from the workspace's top folder, where tools can change what it "
            "loads; give them a folder of their own",
            script, module);
        return;
    }
    if (!jget(runner, "env"))
        jset(runner, "env", json_object());
    jset(jget(runner, "env"), SAFE_PATH, json_string("1"));
}
