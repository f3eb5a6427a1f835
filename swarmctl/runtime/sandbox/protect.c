/* A mounted folder is hostile ground: what in it is hidden from tools, and what they may not change. */
#include <dirent.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "lib/base/file.h"
#include "swarmctl/agentfile/env.h"
#include "swarmctl/runtime/runtime.h"
#include "swarmctl/runtime/sandbox/parts.h"
#include "swarmctl/runtime/sandbox/sandbox.h"

enum { SEARCH_DEPTH = 3 };

/* Where two fall on one path, the later wins. */
typedef enum {
    PINNED, /* a mount point, so that it cannot be renamed or swapped for a link */
    READ_ONLY,
    FORBIDDEN,
    HIDDEN_FILE, /* hidden unless it is a folder */
    HIDDEN,
} Rule;

typedef struct {
    const json_t *mounts;
    json_t *rules; /* from target to {source, rule} */
} Guarding;

static bool is_folder(const char *path) {
    struct stat found;
    return stat(path, &found) == 0 && S_ISDIR(found.st_mode);
}

void paths_add_existing(json_t *paths, const char *folder, const char *name) {
    AUTO(char) path = name[0] == '/' || folder ? path_join(folder, name) : NULL;
    AUTO(char) real = path ? realpath(path, NULL) : NULL;
    if (real)
        json_array_append_new(paths, json_text(real));
}

/* Each of these gives away every swarm's keys and journals, or the whole machine. */
static json_t *state_and_engines(void) {
    static const char *const engines[] = {"/run/docker.sock",
                                          "/run/docker",
                                          "/run/containerd",
                                          "/run/podman",
                                          "/run/user",
                                          "/var/lib/docker",
                                          ".docker",
                                          ".local/share/docker",
                                          ".local/share/containers",
                                          "/proc",
                                          "/sys"};
    AUTO(char) home = sandbox_user_home();
    AUTO(char) state = agentfile_home();

    json_t *paths = json_array();
    paths_add_existing(paths, ".", state);
    for (size_t i = 0; i < COUNT(engines); i++)
        paths_add_existing(paths, home, engines[i]);
    const char *socket = text_after(getenv("DOCKER_HOST") ?: "", "unix://");
    if (socket)
        paths_add_existing(paths, ".", socket);
    return paths;
}

Error *sandbox_check_source(const char *source) {
    if (text_is(source, "/"))
        return error_remedy(error_new(ERR_INVALID, "tools cannot be given the whole of /"),
                            "set the agent's `workspace` or volume to a project's folder");
    AUTO(json_t) closed = state_and_engines();
    EACH_ITEM(closed, path)
        if (path_is_within(source, json_string_value(path)))
            return error_new(ERR_INVALID, "tools cannot be given %s: %s would lead them to the swarm's keys",
                             source, json_string_value(path));
    return NULL;
}

static void set_rule(Guarding *guarding, const char *source, const char *target, Rule rule) {
    if (jint_or(jget(guarding->rules, target), "rule", -1) < rule)
        json_object_set_new_nocheck(guarding->rules, target,
                                    json_pack("{s:o, s:i}", "source", json_text(source), "rule", rule));
}

static void guard_in_mount(Guarding *guarding, const json_t *mount, const char *path, Rule rule) {
    const char *source = jstr(mount, "source"), *base = jstr(mount, "target");
    bool writable = !jbool(mount, "read_only");
    if (!path_is_within(path, source) || (!writable && rule < HIDDEN_FILE))
        return;
    AUTO(char) here = xstrdup(path);
    AUTO(char) target = xformat("%s%s", base, path + strlen(source));
    if (mounts_find(guarding->mounts, target) != mount)
        return; /* a deeper mount covers it */
    set_rule(guarding, here, target, rule);
    /* A renamed parent would carry it out from under its mount at the next start. */
    while (writable && strlen(target) > strlen(base)) {
        *strrchr(here, '/') = *strrchr(target, '/') = '\0';
        set_rule(guarding, here, target, PINNED);
    }
}

static void guard_exactly(Guarding *guarding, const char *path, Rule rule) {
    EACH_MEMBER(guarding->mounts, target, mount)
        guard_in_mount(guarding, mount, path, rule);
}

/* Guards what `name` leads to, if anything. */
static void guard(Guarding *guarding, const char *folder, const char *name, Rule rule) {
    AUTO(json_t) found = json_array();
    paths_add_existing(found, folder, name);
    EACH_ITEM(found, path)
        guard_exactly(guarding, json_string_value(path), rule);
}

/* Also guards the name itself, which may be a link, or appear only later. */
static void guard_name(Guarding *guarding, const char *path, Rule rule) {
    AUTO(char) parent = path_parent(path);
    AUTO(char) folder = realpath(parent, NULL);
    AUTO(char) name = folder ? path_join(folder, basename(path)) : NULL;
    if (name)
        guard_exactly(guarding, name, rule);
    if (rule != FORBIDDEN)
        guard(guarding, ".", path, rule);
}

static bool is_env_file(const char *name) {
    static const char *const patterns[] = {".env.*", ".env~", ".env-*", ".envrc", "*.env", "..env*.sw?"};
    static const char *const samples[] = {"example", "sample", "template", ".dist", "default"};
    bool matches = false;
    for (size_t i = 0; i < COUNT(patterns); i++)
        matches = matches || fnmatch(patterns[i], name, FNM_CASEFOLD) == 0;
    for (size_t i = 0; i < COUNT(samples); i++)
        matches = matches && !strcasestr(name, samples[i]);
    return matches;
}

bool sandbox_is_secret(const char *path) {
    AUTO(Error) closed = sandbox_check_source(path);
    return closed || is_env_file(basename(path));
}

typedef void Visit(Guarding *guarding, const char *path, bool is_dir, int depth);

/* Links are left out: tools can make them, and what they lead to is found under its own name. */
static void each_entry(Guarding *guarding, const char *folder, int depth, Visit *visit) {
    DIR *listing = depth < 0 ? NULL : opendir(folder);
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        AUTO(char) path = path_join(folder, entry->d_name);
        struct stat found = {.st_mode = DTTOIF(entry->d_type)};
        if (entry->d_type == DT_UNKNOWN)
            lstat(path, &found);
        bool is_dots = text_is(entry->d_name, ".") || text_is(entry->d_name, "..");
        if (!is_dots && (S_ISDIR(found.st_mode) || S_ISREG(found.st_mode)))
            visit(guarding, path, S_ISDIR(found.st_mode), depth);
    }
    if (listing)
        closedir(listing);
}

/* A repository's hooks and settings run as the user at their next git command, and so do a submodule's. */
static void guard_git_folder(Guarding *guarding, const char *path, bool is_dir, int depth) {
    AUTO(char) head = path_join(path, "HEAD");
    if (!is_dir || access(head, F_OK) < 0) {
        each_entry(guarding, path, depth - 1, guard_git_folder);
        return;
    }
    AUTO(char) hooks = path_join(path, "hooks");
    AUTO(char) redirect = path_join(path, "commondir"); /* would have git read both from elsewhere */
    AUTO(char) modules = path_join(path, "modules");
    mkdir(hooks, 0777);
    guard(guarding, path, "hooks", READ_ONLY);
    guard(guarding, path, "config", READ_ONLY);
    guard(guarding, path, "config.worktree", READ_ONLY);
    guard(guarding, path, "worktrees", READ_ONLY);
    if (access(redirect, F_OK) < 0)
        guard_name(guarding, redirect, FORBIDDEN);
    each_entry(guarding, modules, SEARCH_DEPTH, guard_git_folder);
}

static void guard_entry(Guarding *guarding, const char *path, bool is_dir, int depth) {
    const char *name = basename(path);
    if (text_is(name, ".git") && is_dir)
        guard_git_folder(guarding, path, true, 0);
    else if (text_is(name, ".git"))
        guard_exactly(guarding, path, READ_ONLY);
    else if (!is_dir && is_env_file(name))
        guard_exactly(guarding, path, HIDDEN_FILE);
    else if (is_dir && name[0] != '.' && !text_is(name, "node_modules"))
        each_entry(guarding, path, depth - 1, guard_entry);
}

/* For when the user does ask for the home folder. */
static void guard_home(Guarding *guarding) {
    static const char *const secrets[] = {".ssh",
                                          ".gnupg",
                                          ".aws",
                                          ".azure",
                                          ".kube",
                                          ".netrc",
                                          ".npmrc",
                                          ".pypirc",
                                          ".config/gh",
                                          ".config/gcloud",
                                          ".bashrc",
                                          ".zshrc",
                                          ".git-credentials",
                                          ".zshenv",
                                          ".profile",
                                          ".bash_profile",
                                          ".zprofile",
                                          ".bash_history",
                                          ".zsh_history"};
    AUTO(char) home = sandbox_user_home();
    for (size_t i = 0; i < COUNT(secrets); i++)
        guard(guarding, home, secrets[i], HIDDEN);
    guard(guarding, home, ".gitconfig", READ_ONLY);
}

/* The code of a server that holds a secret, and the modules beside it. */
static void guard_server_code(Guarding *guarding, const char *workspace, const char *word) {
    AUTO(char) path = word && (workspace || *word == '/') ? path_join(workspace, word) : NULL;
    AUTO(char) folder = path ? path_parent(path) : NULL;
    AUTO(char) real = folder ? realpath(folder, NULL) : NULL;
    if (!real || access(path, F_OK) < 0)
        return;
    guard(guarding, NULL, path, READ_ONLY);
    EACH_MEMBER(guarding->mounts, target, mount)
        if (!text_is(jstr(mount, "source"), real))
            guard_in_mount(guarding, mount, real, READ_ONLY);
}

/* Hooks run unasked and judge the model's calls, so it must not rewrite them: `./guard` or `sh guard.sh`. */
static void guard_hooks(Guarding *guarding, const char *workspace, const json_t *hooks) {
    static const char *const gaps = " \t\n\"';&|<>";
    EACH_ITEM(hooks, hook) {
        guard_hooks(guarding, workspace, jget(hook, "hooks")); /* those under a matcher */
        AUTO(char) command = xstrdup(jstr_or(hook, "command", ""));
        char *rest, *program = strtok_r(command, gaps, &rest);
        const char *operand = program ? strtok_r(NULL, gaps, &rest) : NULL;
        if (program && strchr(program, '/'))
            guard(guarding, workspace, program, READ_ONLY);
        if (sandbox_is_script(operand))
            guard(guarding, workspace, operand, READ_ONLY);
    }
}

/* Any agent's, since its folders may lie inside another's. */
static void guard_agent(Guarding *guarding, const json_t *agent) {
    const char *workspace = jstr_is(agent, "workspace", "private") ? NULL : jstr(agent, "workspace");
    if (workspace)
        guard(guarding, NULL, workspace, PINNED);
    EACH_ITEM(jget(agent, "volumes"), volume)
        guard(guarding, NULL, jstr(volume, "source"), PINNED);
    EACH_MEMBER(jget(jget(agent, "settings"), "hooks"), kind, hooks)
        guard_hooks(guarding, workspace, hooks);
    EACH_ITEM(jget(jget(agent, "settings"), "toolsets"), toolset) {
        if (!jget(toolset, "sidecar"))
            continue;
        const char *command = jstr_or(toolset, "command", "");
        guard_server_code(guarding, workspace, strchr(command, '/') ? command : NULL);
        guard_server_code(guarding, workspace, sandbox_script_of(toolset));
        EACH_ITEM(jget(jget(toolset, "sidecar"), "mounts"), mount)
            guard(guarding, NULL, jstr(mount, "source"), HIDDEN);
        EACH_ITEM(jget(jget(jget(toolset, "sidecar"), "run"), "volumes"), volume)
            guard(guarding, NULL, jstr(volume, "source"), PINNED);
    }
}

static void guard_swarm(Guarding *guarding, const json_t *swarm) {
    AUTO(json_t) closed = state_and_engines();
    EACH_ITEM(closed, path)
        guard_exactly(guarding, json_string_value(path), HIDDEN);
    EACH_ITEM(jget(swarm, "env_files"), path)
        guard_name(guarding, json_string_value(path), HIDDEN_FILE);
    guard(guarding, ".", jstr_or(swarm, "file", ""), READ_ONLY);
    AUTO(char) agentd = NULL;
    error_free(runtime_agentd_path(&agentd));
    guard(guarding, ".", agentd ?: "/proc/self/exe", READ_ONLY);
    guard(guarding, NULL, "/proc/self/exe", READ_ONLY);
    EACH_MEMBER(jget(swarm, "agents"), name, agent)
        guard_agent(guarding, agent);
}

/* Inside a hidden folder nothing needs a rule, and inside a read-only one a pin would make it writable. */
static bool is_covered(const json_t *rules, const char *target, Rule rule) {
    AUTO(char) above = xstrdup(target);
    for (char *slash; (slash = strrchr(above, '/'));) {
        *slash = '\0';
        int64_t outer = jint_or(jget(rules, above), "rule", PINNED);
        if (outer == HIDDEN || (outer == READ_ONLY && rule < HIDDEN_FILE))
            return true;
    }
    return false;
}

static void apply_rule(const char *source, const char *target, Rule rule, json_t *mounts, json_t *tools) {
    AUTO(char) real = realpath(source, NULL);
    bool hides = rule >= HIDDEN_FILE, is_dir = is_folder(source);
    bool mountable = rule != FORBIDDEN && text_is(real, source) && !(rule == HIDDEN_FILE && is_dir);
    if (rule == PINNED && jget(mounts, target))
        return;
    if (mountable && hides)
        json_array_append_new(jget(tools, "masks"),
                              json_pack("{s:o, s:b}", "target", json_text(target), "is_dir", is_dir));
    else if (mountable)
        json_object_set(mounts_add(mounts, source, target, rule == READ_ONLY), "optional", json_true());
    json_array_append_new(jget(tools, "guards"),
                          json_pack("{s:o, s:o*, s:b, s:b, s:b}", "path", json_text(target), "hides",
                                    hides ? json_text(source) : NULL, "remounts", mountable, "only_file",
                                    rule == HIDDEN_FILE, "forbidden", rule == FORBIDDEN));
}

static int compare_keys(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Parents come before their children, and the same folders always give the same shape. */
static json_t *sorted(const json_t *by_path) {
    const char **keys = xalloc(json_object_size(by_path) * sizeof *keys);
    size_t count = 0;
    EACH_MEMBER(by_path, key, value)
        keys[count++] = key;
    qsort(keys, count, sizeof *keys, compare_keys);
    json_t *ordered = json_object();
    for (size_t i = 0; i < count; i++)
        json_object_set_nocheck(ordered, keys[i], jget(by_path, keys[i]));
    free(keys);
    return ordered;
}

void sandbox_protect(const json_t *swarm, json_t *mounts, json_t *tools) {
    /* A project or AGENTFILE_HOME may lie in /opt, say, which comes with the host's programs. */
    AUTO(json_t) visible = json_copy(mounts);
    AUTO(json_t) system = sandbox_host_paths();
    EACH_ITEM(system, path)
        if (!jget(visible, jstr(path, "target")))
            mounts_add(visible, jstr(path, "source"), jstr(path, "target"), true);
    AUTO(json_t) rules = json_object();
    Guarding guarding = {visible, rules};
    guard_swarm(&guarding, swarm);
    guard_home(&guarding);
    EACH_MEMBER(mounts, target, mount)
        if (!jbool(mount, "host"))
            each_entry(&guarding, jstr(mount, "source"), SEARCH_DEPTH, guard_entry);

    json_object_set_new(tools, "mounts", json_array());
    json_object_set_new(tools, "masks", json_array());
    json_object_set_new(tools, "guards", json_array());
    AUTO(json_t) ordered_rules = sorted(rules);
    EACH_MEMBER(ordered_rules, target, entry)
        if (!is_covered(rules, target, (Rule)jint(entry, "rule")))
            apply_rule(jstr(entry, "source"), target, (Rule)jint(entry, "rule"), mounts, tools);
    AUTO(json_t) ordered_mounts = sorted(mounts);
    EACH_MEMBER(ordered_mounts, target, mount)
        json_array_append(jget(tools, "mounts"), mount);
}
