/* Which folders an agent and each of its sidecars get. */
#include "swarmctl/sandbox/sandbox.h"

#include <sys/stat.h>

#include "lib/base/file.h"
#include "lib/base/id.h"
#include "lib/spec/task.h"
#include "lib/spec/toolsets.h"
#include "swarmctl/home/home.h"
#include "swarmctl/sandbox/parts.h"
#include "swarmctl/sandbox/rules.h"

#define PRIVATE_WORKSPACE "/workspace"
#define APART_WORKSPACE "/home/.workspace"
#define TOOLS_HOME "/home/.tools"

json_t *mounts_add(json_t *mounts, const char *source, const char *target, bool read_only) {
    json_t *mount = json_pack("{s:o, s:o, s:b}", "source", json_text(source), "target", json_text(target),
                              "read_only", read_only);
    json_object_set_new_nocheck(mounts, target, mount);
    return mount;
}

json_t *mounts_find(const json_t *mounts, const char *path) {
    AUTO(char) folder = xstrdup(path);
    json_t *found = NULL;
    for (char *slash; !(found = jget(mounts, folder)) && (slash = strrchr(folder, '/'));)
        *slash = '\0';
    return found;
}

char *sandbox_resolve(const char *path) {
    return realpath(path, NULL) ?: xstrdup(path);
}

char *sandbox_user_home(void) {
    const char *home = getenv("HOME");
    return home ? realpath(home, NULL) : NULL;
}

static Error *check_target(const char *target) {
    static const char *const taken[] = {"/proc",           "/sys",     "/dev",       "/agentd",
                                        "/agentd-program", TOOLS_HOME, SKILLS_FOLDER};
    if (target[0] != '/' || strstr(target, "/../") || text_ends_with(target, "/.."))
        return error_new(ERR_INVALID, "the mount point %s must be an absolute path without \"..\"", target);
    for (size_t i = 0; i < COUNT(taken); i++)
        if (text_is(target, "/") || (path_is_within(target, taken[i]) && !text_after(target, "/dev/shm/")))
            return error_new(ERR_INVALID, "nothing can be mounted at %s", target);
    return NULL;
}

Error *sandbox_check_mount(const char *source, const char *target) {
    return sandbox_check_source(source) ?: check_target(target ?: source);
}

/* Without `target`, it keeps its own path, so that paths in prompts and compiler output stay meaningful. */
static Error *add_folder(json_t *mounts, const char *path, const char *target, bool read_only,
                         json_t **mount) {
    if (read_only && access(path, F_OK) < 0)
        return error_errno("mount %s", path);
    AUTO(char) source = sandbox_resolve(path);
    AUTO(char) at = xstrdup(target ?: source);
    while (strlen(at) > 1 && text_ends_with(at, "/"))
        at[strlen(at) - 1] = '\0';
    Error *err = sandbox_check_mount(source, at);
    if (!err)
        *mount = mounts_add(mounts, source, at, read_only);
    return err;
}

static bool holds_home(const char *folder) {
    AUTO(char) home = sandbox_user_home();
    return home && path_is_within(home, folder);
}

/* Read-only, at their own path. Where no other tool could look around, the whole project is mounted: then a
 * file that an editor replaces is still seen, and the project's .gitignore applies. */
static Error *add_documents(const json_t *index, bool others_see_files, json_t *mounts) {
    const char *project = jstr_or(index, "project", "/");
    Error *err = NULL;
    EACH_ITEM(jget(index, "docs"), root) {
        const char *path = jstr(root, "path");
        if (!others_see_files && path_is_within(path, project) && !holds_home(project))
            path = project;
        const json_t *around = mounts_find(mounts, path);
        json_t *added;
        if (!jstr_is(around, "source", jstr(around, "target")) && !access(path, F_OK))
            err = err ?: add_folder(mounts, path, NULL, true, &added);
    }
    return err;
}

static Error *check_default_workspace(const char *path) {
    AUTO(char) folder = realpath(path, NULL);
    if (!folder || !holds_home(folder))
        return NULL;
    return error_remedy(
        error_new(ERR_INVALID, "its tools would work in %s, and so reach all of your home folder", folder),
        "run swarmctl in a project's folder, or set the agent's `workspace` to a folder or to "
        "`private`");
}

/* A mount point that is missing would be created, and this one would be in a folder of the user's. */
static Error *check_mount_points(const json_t *mounts) {
    EACH_MEMBER(mounts, target, mount) {
        AUTO(char) parent = path_parent(target);
        const json_t *outer = mounts_find(mounts, parent);
        AUTO(char) point =
            outer ? xformat("%s%s", jstr(outer, "source"), target + strlen(jstr(outer, "target"))) : NULL;
        if (point && !jstr_is(mount, "source", point) && access(point, F_OK) < 0)
            return error_remedy(error_new(ERR_INVALID, "%s cannot be mounted at %s, as %s does not exist",
                                          jstr(mount, "source"), target, point),
                                "create it, or mount the volume outside %s", jstr(outer, "target"));
    }
    return NULL;
}

static Error *add_volumes(const json_t *volumes, json_t *mounts) {
    Error *err = NULL;
    json_t *added;
    EACH_ITEM(volumes, volume)
        err = err
                  ?: add_folder(mounts, jstr(volume, "source"), jstr_or(volume, "target", PRIVATE_WORKSPACE),
                                jbool(volume, "read_only"), &added);
    return err ?: check_mount_points(mounts);
}

/* Fills `mounts` with the agent's workspace and volumes. `*workspace` is NULL if that is private. */
static Error *add_folders(const json_t *agent, json_t *mounts, json_t **workspace) {
    const char *path = jstr_or(agent, "workspace", "private");
    Error *err = NULL;
    if (!text_is(path, "private"))
        err = (jbool(agent, "workspace_is_default") ? check_default_workspace(path) : NULL)
                  ?: add_folder(mounts, path, NULL, false, workspace);
    AUTO(char) at = xstrdup(jstr_or(*workspace, "target", PRIVATE_WORKSPACE));
    err = err ?: add_volumes(jget(agent, "volumes"), mounts);
    *workspace = jget(mounts, at);
    return err;
}

typedef struct {
    const Ground *ground;
    const json_t *agent;
    json_t *mounts;          /* the agent's folders */
    const json_t *workspace; /* one of them, or NULL */
} Folders;

static bool uses_host_image(const json_t *agent, const char *image) {
    return image ? text_is(image, "host") : !jget(agent, "packages");
}

static void add_skills(const char *copy, json_t *tools) {
    AUTO(json_t) mounts = json_object();
    json_array_append(jget(tools, "mounts"), mounts_add(mounts, copy, SKILLS_FOLDER, true));
    json_array_append_new(jget(tools, "folders"), json_string(SKILLS_FOLDER));
    jset(jget(tools, "env"), SKILLS_VARIABLE, json_string(SKILLS_FOLDER));
}

static bool runs_own_commands(const json_t *agent) {
    return jbool(agent, "does_tasks") || jget(jget(agent, "settings"), "hooks");
}

static json_t *plan_tools(const Folders *folders, const json_t *toolsets, const char *image, bool is_agents) {
    json_t *workspace = json_pack("{s:O*, s:s}", "source", jget(folders->workspace, "source"), "target",
                                  jstr_or(folders->workspace, "target", PRIVATE_WORKSPACE));
    bool programs = is_agents && runs_own_commands(folders->agent);
    EACH_ITEM(toolsets, toolset)
        programs = programs || toolset_runs_programs(toolset);
    json_t *paths = json_pack("[O]", jget(workspace, "target"));
    EACH_MEMBER(folders->mounts, target, mount)
        if (!json_array_has(paths, target))
            json_array_append(paths, jget(mount, "target"));
    json_t *tools = json_pack("{s:b, s:o, s:s, s:o, s:o}", "programs", programs, "workspace", workspace,
                              "home", TOOLS_HOME, "folders", paths, "env", json_object());
    AUTO(json_t) mounts = json_deep_copy(folders->mounts);
    const json_t *server = is_agents ? NULL : json_array_get(toolsets, 0);
    const json_t *keeper = code_holds_secret(folders->agent, server) ? server : NULL;
    if (programs && uses_host_image(folders->agent, image))
        sandbox_add_toolchains(folders->ground, toolsets, keeper, mounts, tools);
    sandbox_protect(folders->ground, keeper, mounts, tools);
    if (is_agents && jget(folders->agent, "skills_copy"))
        add_skills(jstr(folders->agent, "skills_copy"), tools);
    return tools;
}

static bool names_something_in(const char *folder, const char *word) {
    if (!word || !*word || *word == '/')
        return false;
    if (word[0] == '.' || !folder)
        return word[0] == '.';
    AUTO(char) path = path_join(folder, word);
    AUTO(char) module = xformat("%s.py", path);
    return access(path, F_OK) == 0 || access(module, F_OK) == 0;
}

/* Launchers and interpreters load code from the folder that they start in, where the shell could plant some.
 * So a server with a secret starts there only if its command line needs that. */
static bool starts_in_workspace(const Folders *folders, const json_t *toolset) {
    const char *folder = jstr(folders->workspace, "source"), *command = jstr_or(toolset, "command", "");
    if (!code_holds_secret(folders->agent, toolset))
        return true;
    bool needed = strchr(command, '/') && names_something_in(folder, command);
    EACH_ITEM(jget(toolset, "args"), arg)
        needed = needed || names_something_in(folder, json_string_value(arg));
    return needed;
}

/* By name, so that a server keeps its installed packages when another is added before it. */
static char *sidecar_id(const json_t *toolset, const json_t *sidecars) {
    const char *name = json_string_value(json_array_get(jget(toolset, "servers"), 0)) ?: "";
    for (int twin = 0;; twin++) {
        AUTO(char) key = xformat("%s %d", name, twin);
        AUTO(char) id = xstrndup(id_hash_text(key).text, 8);
        if (!jget(sidecars, id))
            return MOVE(id);
    }
}

static void plan_sidecar(const Folders *folders, json_t *toolset, json_t *sidecars) {
    json_t *sidecar = jget(toolset, "sidecar");
    const char *image = jstr(sidecar, "image");
    AUTO(json_t) alone = json_pack("[O]", toolset);
    json_t *tools = plan_tools(folders, alone, image ?: jstr(folders->agent, "image"), false);
    json_object_set_new(tools, "starts_at_home", json_boolean(!starts_in_workspace(folders, toolset)));
    json_array_extend(jget(tools, "mounts"), jget(sidecar, "mounts"));
    AUTO(char) id = sidecar_id(toolset, sidecars);
    json_object_set_new(tools, "sidecar", json_string(id));
    json_object_set_new(sidecars, id, json_pack("{s:s*, s:o}", "image", image, "tools", tools));
    json_object_set_new(sidecar, "id", json_string(id));
}

static const json_t *volumes_apart(const json_t *toolset) {
    return jget(jget(jget(toolset, "sidecar"), "run"), "volumes");
}

/* As under `docker run`, it sees its own volumes and none of the agent's folders. */
static Error *plan_sidecar_apart(Folders folders, json_t *toolset, json_t *sidecars) {
    AUTO(json_t) mounts = json_object();
    AUTO(json_t) workspace = json_pack("{s:s}", "target", APART_WORKSPACE);
    Error *err = add_volumes(volumes_apart(toolset), mounts);
    if (err)
        return err;
    folders.mounts = mounts;
    folders.workspace = workspace;
    plan_sidecar(&folders, toolset, sidecars);
    jset(jget(sidecars, jstr(jget(toolset, "sidecar"), "id")), "uses_entrypoint", json_true());
    return NULL;
}

/* It becomes one argument of a command line, which the kernel holds to 128 KiB, and is longer there. */
static Error *check_size(const json_t *tools) {
    AUTO(char) text = json_compact(tools);
    if (strlen(text) <= 68 * KIB)
        return NULL;
    return error_remedy(
        error_new(ERR_INVALID, "its folders hold too many repositories and env files to protect (%zu paths)",
                  json_array_size(jget(tools, "guards"))),
        "run swarmctl in one project's folder, or set the agent's `workspace` to one");
}

bool sandbox_needs_folders(const json_t *agent) {
    EACH_ITEM(jget(jget(agent, "settings"), "toolsets"), toolset)
        if (toolset_touches_files(toolset) || toolset_runs_programs(toolset))
            return true;
    return runs_own_commands(agent);
}

static Error *plan_agent(const Ground *ground, json_t *agent, json_t *shape) {
    const json_t *toolsets = jget(jget(agent, "settings"), "toolsets");
    AUTO(json_t) own = json_array();
    bool needs_folders = sandbox_needs_folders(agent), needs_host = needs_folders;
    EACH_ITEM(toolsets, toolset) {
        needs_host = needs_host || toolset_needs_host(toolset);
        if (!jget(toolset, "sidecar"))
            json_array_append(own, toolset);
    }
    if (!needs_host)
        return NULL;
    AUTO(json_t) mounts = json_object();
    json_t *workspace = NULL;
    Error *err = needs_folders ? add_folders(agent, mounts, &workspace) : NULL;
    EACH_ITEM(toolsets, toolset)
        EACH_ITEM(jget(toolset, "strategies"), strategy)
            err = err ?: add_documents(jget(strategy, "index"), needs_folders, mounts);
    if (err)
        return err;
    Folders folders = {ground, agent, mounts, workspace};
    json_object_set_new(shape, "tools", plan_tools(&folders, own, jstr(agent, "image"), true));
    AUTO(json_t) sidecars = json_object();
    EACH_ITEM(toolsets, toolset)
        if (jget(jget(toolset, "sidecar"), "run"))
            err = err ?: plan_sidecar_apart(folders, toolset, sidecars);
        else if (jget(toolset, "sidecar"))
            plan_sidecar(&folders, toolset, sidecars);
    if (json_object_size(sidecars))
        json_object_set(shape, "sidecars", sidecars);
    return err ?: check_size(jget(shape, "tools"));
}

static Error *create_writable(const Ground *ground, const json_t *mounts) {
    EACH_MEMBER(mounts, target, mount) {
        if (jbool(mount, "read_only"))
            continue;
        Error *err = ground->dry_run ? NULL : dir_create(jstr(mount, "source"), 0777);
        if (err)
            return err;
        AUTO(char) source = sandbox_resolve(jstr(mount, "source"));
        jset(ground->writable, source, json_true());
    }
    return NULL;
}

/* Before any rule is made, since a folder that does not exist yet cannot be guarded from another agent. */
static Error *create_folders(const Ground *ground, const json_t *agent) {
    if (!sandbox_needs_folders(agent))
        return NULL;
    AUTO(json_t) mounts = json_object();
    json_t *workspace = NULL;
    Error *err = add_folders(agent, mounts, &workspace) ?: create_writable(ground, mounts);
    EACH_ITEM(jget(jget(agent, "settings"), "toolsets"), toolset) {
        AUTO(json_t) apart = json_object();
        err = err ?: add_volumes(volumes_apart(toolset), apart) ?: create_writable(ground, apart);
    }
    return err;
}

static void add_reach(const Ground *ground, const json_t *tools, json_t *reach) {
    EACH_ITEM(jget(tools, "mounts"), mount)
        if (!jbool(mount, "optional")) /* which lies inside another */
            jset(reach, jstr(mount, "source"), json_true());
    bool has_hosts_programs = jget(jget(tools, "env"), "PATH");
    EACH_ITEM(has_hosts_programs ? ground->system : NULL, path)
        jset(reach, jstr(path, "source"), json_true());
}

/* Mounts are described in JSON, which cannot name these. */
static Error *check_names(const json_t *searched) {
    EACH_MEMBER(searched, folder, rules)
        EACH_MEMBER(rules, path, rule) {
            AUTO(json_t) shown = json_text(path);
            if (!text_is(json_string_value(shown), path))
                return error_remedy(error_new(ERR_INVALID,
                                              "%s cannot be kept from tools, as its path is not UTF-8",
                                              json_string_value(shown)),
                                    "rename it, or its folder");
        }
    return NULL;
}

Error *sandbox_plan(const json_t *swarm, json_t *plan) {
    AUTO(json_t) writable = json_object();
    AUTO(json_t) system = sandbox_host_paths();
    AUTO(json_t) searched = json_object();
    Ground ground = {
        .system = system, .writable = writable, .searched = searched, .dry_run = jbool(plan, "dry_run")};
    AUTO(char) home = agentfile_home();
    Error *err = ground.dry_run ? NULL : dir_create(home, 0700); /* so that it can be covered */
    EACH_MEMBER(jget(swarm, "agents"), name, agent)
        err = err ?: error_wrap(create_folders(&ground, agent), "%s", name);
    if (err)
        return err;
    AUTO(json_t) rules = ground.rules = rules_of_swarm(swarm);
    AUTO(json_t) copies = ground.copies = json_object();
    AUTO(char) covers = sandbox_covers_folder(jstr(plan, "swarm"));
    ground.covers = covers;
    json_t *reach = json_object();
    jset(plan, "tools_reach", reach);
    EACH_MEMBER(jget(swarm, "agents"), name, agent) {
        json_t *shape = jget(jget(jget(plan, "agents"), name), "shape");
        err = err ?: error_wrap(plan_agent(&ground, agent, shape), "%s", name);
        add_reach(&ground, jget(shape, "tools"), reach);
        EACH_MEMBER(jget(shape, "sidecars"), id, sidecar)
            add_reach(&ground, jget(sidecar, "tools"), reach);
    }
    err = err ?: check_names(searched);
    return err || ground.dry_run ? err : covers_make(&ground, swarm);
}
