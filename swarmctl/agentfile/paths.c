/* The paths that a file names. */
#include "lib/base/file.h"
#include "swarmctl/agentfile/loader.h"
#include "swarmctl/home/home.h"
#include "swarmctl/sandbox/sandbox.h"

char *path_resolve(const char *base, const char *path) {
    bool at_home = getenv("HOME") && (text_is(path, "~") || text_after(path, "~/"));
    AUTO(char) whole = at_home ? xformat("%s%s", getenv("HOME"), path + 1) : path_join(base, path);
    Buf clean = {0};
    for (char *saved, *part = strtok_r(whole, "/", &saved); part; part = strtok_r(NULL, "/", &saved))
        if (text_is(part, "..") && clean.length)
            buf_resize(&clean, (size_t)(strrchr(clean.data, '/') - clean.data));
        else if (!text_is(part, "..") && !text_is(part, "."))
            buf_printf(&clean, "/%s", part);
    buf_puts(&clean, clean.length ? "" : "/");
    return buf_take(&clean);
}

char *path_real(const char *path) {
    char *real = realpath(path, NULL);
    if (real || *path != '/')
        return real ?: xstrdup(path);
    AUTO(char) parent = path_parent(path);
    AUTO(char) real_parent = path_real(parent);
    return path_resolve(real_parent, basename(path));
}

/* Tools may write in the project, so a link there could bring any file of the user's into a prompt. */
bool path_is_unsafe_to_read(const Loader *loader, const char *path, const char *real) {
    AUTO(json_t) files = env_files(loader->env);
    EACH_ITEM(files, env_file) {
        AUTO(char) secret = realpath(json_string_value(env_file), NULL);
        if (text_is(secret, real))
            return true;
    }
    bool in_project = path_is_within(path, loader->workdir) || path_is_within(path, loader->dir);
    bool leaves = !path_is_within(real, loader->workdir) && !path_is_within(real, loader->dir);
    return in_project && !(home_holds_file(path) && text_is(path, real)) &&
           (leaves || sandbox_is_secret(real));
}
