/* A shape's `tools` as the tool host's one argument: see agentd/toolhost/server.h and confine.h. */
#include "lib/base/file.h"
#include "lib/net/proxy_variables.h"
#include "lib/spec/task.h"
#include "swarmctl/sandbox/parts.h"
#include "swarmctl/sandbox/sandbox.h"

/* One that needs a password is left out. */
static void add_proxies(json_t *env, bool local) {
    AUTO(json_t) proxies = proxy_variables(local);
    EACH_MEMBER(proxies, name, value)
        if (!strchr(json_string_value(value), '@'))
            json_object_set(env, name, value);
}

static json_t *base_config(const json_t *tools, bool local) {
    json_t *env = json_copy(jget(tools, "env")) ?: json_object();
    json_object_set(env, "HOME", jget(tools, "home"));
    add_proxies(env, local);
    json_t *guards = json_deep_copy(jget(tools, "guards")) ?: json_array();
    EACH_ITEM(guards, guard) {
        jset(guard, "covered", jget(guard, "hides") ? json_true() : NULL);
        json_object_del(guard, "hides");
        if (local && !jbool(guard, "forbidden"))
            json_object_set(guard, "remounts", json_true());
    }
    return json_pack("{s:O, s:O*, s:o, s:o, s:b, s:b, s:O*}", "workspace",
                     jget(jget(tools, "workspace"), "target"), "folders", jget(tools, "folders"), "env", env,
                     "guards", guards, "local", local, "programs", jbool(tools, "programs"), "links",
                     jget(tools, "links"));
}

static json_t *as_args(json_t *config, const json_t *tools) {
    if (jbool(tools, "starts_at_home"))
        json_object_set(config, "workspace", jget(jget(config, "env"), "HOME"));
    AUTO(char) text = json_compact(config);
    return json_pack("[s]", text);
}

json_t *sandbox_tool_host_args(const json_t *tools) {
    AUTO(json_t) config = base_config(tools, false);
    return as_args(config, tools);
}

/* Not on the PATH, which may lead into a folder that tools can write. */
static const char *find_bubblewrap(void) {
    static const char *const places[] = {"/usr/bin/bwrap", "/usr/local/bin/bwrap",
                                         "/run/current-system/sw/bin/bwrap"};
    for (size_t i = 0; i < COUNT(places); i++)
        if (access(places[i], X_OK) == 0)
            return places[i];
    return NULL;
}

static void add_mount(json_t *mounts, const char *source, const char *target, bool read_only) {
    AUTO(char) real = realpath(source, NULL);
    if (real)
        json_array_append_new(mounts, json_pack("{s:o, s:s, s:b, s:b}", "source", json_text(real), "target",
                                                target, "read_only", read_only, "optional", read_only));
}

static json_t *bubblewrap_mounts(const json_t *tools, const char *home, const char *private_workspace) {
    static const char *const name_lookup[] = {"/etc/resolv.conf", "/etc/hosts", "/etc/gai.conf"};
    json_t *mounts = json_array();
    AUTO(json_t) system = sandbox_host_paths();
    EACH_ITEM(system, path)
        add_mount(mounts, jstr(path, "source"), jstr(path, "target"), true);
    for (size_t i = 0; i < COUNT(name_lookup); i++)
        add_mount(mounts, name_lookup[i], name_lookup[i], true);
    add_mount(mounts, home, jstr(tools, "home"), false);
    if (private_workspace)
        add_mount(mounts, private_workspace, jstr(jget(tools, "workspace"), "target"), false);
    json_array_extend(mounts, jget(tools, "mounts"));
    EACH_ITEM(jget(tools, "guards"), guard)
        if (jget(guard, "hides"))
            json_array_append_new(mounts,
                                  json_pack("{s:O, s:O, s:b, s:O*, s:O*, s:O*}", "source",
                                            jget(guard, "hides"), "target", jget(guard, "path"), "mask", true,
                                            "cover", jget(guard, "copy"), "only_file",
                                            jget(guard, "only_file"), "refreshes", jget(guard, "refreshes")));
    return mounts;
}

static Error *confine(json_t *config, const json_t *tools, const char *home, const char *private_workspace) {
    const char *program = find_bubblewrap();
    if (!program)
        return error_remedy(error_new(ERR_FAILED,
                                      "tools need bubblewrap to keep them away from the keys, and "
                                      "it is not installed"),
                            "install the package bubblewrap, use --runtime docker, or pass --no-sandbox");
    json_object_set_new(config, "bubblewrap",
                        json_pack("{s:s, s:o, s:O, s:o}", "program", program, "empty_file",
                                  json_textf("%s/" EMPTY_COVER, jstr(tools, "covers")), "covers",
                                  jget(tools, "covers"), "mounts",
                                  bubblewrap_mounts(tools, home, private_workspace)));
    return NULL;
}

/* With no mounts, every folder is where the host has it. */
static Error *leave_open(json_t *config, const json_t *tools, const char *home,
                         const char *private_workspace) {
    const json_t *workspace = jget(tools, "workspace");
    json_t *folders = json_pack("[o]", json_text(private_workspace ?: jstr(workspace, "source")));
    json_object_set_new(config, "folders", folders);
    json_object_set(config, "workspace", json_array_get(folders, 0));
    json_object_set_new(jget(config, "env"), "HOME", json_text(home));
    json_object_del(config, "guards");
    EACH_ITEM(jget(tools, "mounts"), mount) {
        const char *source = jstr(mount, "source"), *target = jstr(mount, "target");
        if (jbool(mount, "host") || jbool(mount, "optional") || jstr_is(workspace, "target", target))
            continue;
        if (text_is(target, SKILLS_FOLDER))
            jset(jget(config, "env"), SKILLS_VARIABLE, json_text(source));
        else if (!text_is(source, target))
            return error_remedy(
                error_new(ERR_INVALID, "%s cannot be mounted at %s under --no-sandbox", source, target),
                "leave out --no-sandbox");
        json_array_append(folders, jget(mount, "source"));
    }
    return NULL;
}

static Error *make_folder(const json_t *plan, const char *dir, const char *name, char **real) {
    AUTO(char) path = path_join(dir, name);
    Error *err = jbool(plan, "dry_run") ? NULL : dir_create(path, 0700);
    *real = sandbox_resolve(path);
    return err;
}

Error *sandbox_process_args(const json_t *tools, const char *dir, const json_t *plan, json_t **args) {
    AUTO(char) home = NULL;
    AUTO(char) workspace = NULL;
    AUTO(json_t) config = base_config(tools, true);
    AUTO(char) home_name = xformat("home-%s", jstr_or(tools, "sidecar", "agent"));
    Error *err = make_folder(plan, dir, home_name, &home);
    if (!err && !jget(jget(tools, "workspace"), "source"))
        err = make_folder(plan, dir, "workspace", &workspace);
    err = err ?: (jbool(plan, "no_sandbox") ? leave_open : confine)(config, tools, home, workspace);
    if (!err)
        *args = as_args(config, tools);
    return err;
}
