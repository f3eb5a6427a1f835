/* A package is untrusted input.
 *
 * Invariants: it is unpacked into a new folder, within limits on size and entries; its Skills lie inside that
 * folder; it calls no other agent; and its models never replace one of the swarm's. Whatever else it asks of
 * the host needs consent: see requests.c. */

#include "lib/base/file.h"
#include "lib/base/id.h"
#include "lib/base/zipfile.h"
#include "swarmctl/agentfile/agentfile.h"
#include "swarmctl/agentfile/loader.h"
#include "swarmctl/home/home.h"
#include "swarmctl/package/package.h"
#include "swarmctl/swarm/pool.h"

static Error *unpack(const char *path, const char *dir) {
    AUTO_FD fd = -1;
    Unpacking how = {stated_limit("AGENTFILE_MAX_PACKAGE_BYTES", ZIP_DEFAULT_BYTES),
                     stated_limit("AGENTFILE_MAX_PACKAGE_ENTRIES", ZIP_DEFAULT_ENTRIES),
                     "AGENTFILE_MAX_PACKAGE_BYTES and AGENTFILE_MAX_PACKAGE_ENTRIES raise the limits", false};
    return zipfile_open(path, &fd) ?: zipfile_unpack(fd, dir, how);
}

/* "Compress" in a file manager wraps everything in the folder's name. */
static Error *find_top(const char *dir, char **top) {
    AUTO(json_t) files = json_object();
    Error *err = zipfile_gather(dir, "", files, NULL);
    const char *found = jstr(files, PACKAGE_MANIFEST);
    EACH_MEMBER(files, name, path)
        if (!found && text_is(text_after(strchr(name, '/'), "/"), PACKAGE_MANIFEST))
            found = json_string_value(path);
    if (!err && !found)
        err = error_remedy(error_new(ERR_INVALID, "it has no " PACKAGE_MANIFEST),
                           "swarmctl agent export writes one");
    if (!err)
        *top = path_parent(found);
    return err;
}

static Error *check_format(const json_t *manifest) {
    if (jint(manifest, "format") > PACKAGE_FORMAT)
        return error_remedy(error_new(ERR_INVALID, "it has format %lld, and this swarmctl reads format %d",
                                      (long long)jint(manifest, "format"), PACKAGE_FORMAT),
                            "upgrade swarmctl");
    if (jint(manifest, "format") != PACKAGE_FORMAT || !jstr(manifest, "name") ||
        !json_is_object(jget(manifest, "agent")))
        return error_new(ERR_INVALID, PACKAGE_MANIFEST " needs format: %d, a name and an agent",
                         PACKAGE_FORMAT);
    EACH_MEMBER(manifest, key, value) {
        if (!words_have("format name agent models tasks", key))
            return error_new(ERR_INVALID, PACKAGE_MANIFEST " has the unknown key \"%s\"", key);
        if (words_have("models tasks", key) && !json_is_object(value))
            return error_new(ERR_INVALID, "its %s must be a mapping", key);
    }
    return NULL;
}

/* These are refused even if the administrator would consent. */
static Error *check_bounds(const json_t *manifest) {
    const json_t *agent = jget(manifest, "agent"), *skills = jget(agent, "skills");
    for (const char *const *key = link_keys; *key; key++)
        if (jget(agent, *key))
            return error_new(ERR_INVALID, "it has %s, and an imported agent calls no other", *key);
    EACH_MEMBER(jget(manifest, "tasks"), name, task)
        if (!json_is_object(task) || jget(task, "agent"))
            return error_new(ERR_INVALID, "its Task %s must be a mapping with no `agent`", name);
    if (skills && !json_is_array(skills))
        return error_new(ERR_INVALID, "its skills must be a list of folders in the package");
    EACH_ITEM(skills, skill) {
        AUTO(char) plain = NULL;
        Error *err = zipfile_plain_name(json_string_value(skill) ?: "/", &plain);
        if (err)
            return error_wrap(err, "its skills must be folders in the package");
    }
    return NULL;
}

Error *package_open(const char *path, const char *swarm, json_t **out) {
    AUTO(char) dir = NULL;
    AUTO(char) top = NULL;
    AUTO(json_t) manifest = NULL;
    Error *err = home_file_path(swarm, id_new().text, &dir) ?: unpack(path, dir) ?: find_top(dir, &top);
    AUTO(char) file = err ? NULL : path_join(top, PACKAGE_MANIFEST);
    err = err ?: yaml_file_load(file, &manifest) ?: check_format(manifest) ?: check_bounds(manifest);
    if (err) {
        error_free(dir ? dir_remove(dir) : NULL);
        return error_wrap(err, "the package %s", path);
    }
    jset(manifest, "dir", json_text(dir));
    jset(manifest, "top", json_text(top));
    *out = MOVE(manifest);
    return NULL;
}

void package_visit_models(json_t *value, void (*visit)(json_t *text, void *user), void *user) {
    EACH_ITEM(value, item)
        package_visit_models(item, visit, user);
    EACH_MEMBER(value, key, member) {
        if (text_is(key, "model") && json_is_string(member) && !jget(value, "provider"))
            visit(member, user);
        EACH_ITEM(text_is(key, "models") ? member : NULL, item)
            if (json_is_string(item))
                visit(item, user);
        if (words_have("runtime fallback toolsets routing execution thinking verifier", key))
            package_visit_models(member, visit, user);
    }
}

typedef struct {
    const json_t *manifest;
    const char *name;
    char *replies; /* their new file, once a model has needed it */
} Renaming;

/* A package's named models get the agent's name in front, so that they never stand in for the swarm's. */
static void rename_model(json_t *text, void *user) {
    Renaming *renaming = user;
    AUTO(char) names = xstrdup(json_string_value(text));
    AUTO_BUF renamed = {0};
    for (char *rest = names, *name; (name = strsep(&rest, ","));) {
        name += strspn(name, " ");
        buf_puts(&renamed, renamed.length ? "," : "");
        if (text_is(name, PACKAGE_SCRIPTED_MODEL)) {
            renaming->replies = renaming->replies ?: xformat("%s/.replies", jstr(renaming->manifest, "dir"));
            buf_printf(&renamed, "scripted/%s", renaming->replies);
        } else if (jget(jget(renaming->manifest, "models"), name)) {
            buf_printf(&renamed, "%s.%s", renaming->name, name);
        } else {
            buf_puts(&renamed, name);
        }
    }
    json_string_set(text, buf_text(&renamed));
}

static json_t *models_of(Renaming *renaming) {
    json_t *models = json_object();
    EACH_MEMBER(jget(renaming->manifest, "models"), name, written) {
        AUTO(char) renamed = xformat("%s.%s", renaming->name, name);
        json_t *model = json_is_string(written) ? json_pack("{s:o}", "model", json_copy(written))
                                                : json_deep_copy(written);
        package_visit_models(model, rename_model, renaming);
        jset(models, renamed, model);
    }
    return models;
}

static Error *save_replies(const Renaming *renaming) {
    AUTO(char) path = path_join(jstr(renaming->manifest, "top"), "replies.yaml");
    AUTO(json_t) script = NULL;
    Error *err = yaml_file_load(path, &script);
    AUTO(json_t) own = json_pack("{s:O*}", renaming->name, jget(script, jstr(renaming->manifest, "name")));
    return err ?: file_write_json(renaming->replies, own, 0600);
}

/* Under another name, a package may join the swarm that it came from, so its Tasks need other names too. */
static json_t *tasks_of(const json_t *manifest, const char *agent) {
    const json_t *written = jget(manifest, "tasks");
    AUTO(char) prefix = jstr_is(manifest, "name", agent) ? xstrdup("") : xformat("%s.", agent);
    json_t *tasks = json_object();
    EACH_MEMBER(written, name, given) {
        AUTO(char) renamed = xformat("%s%s", prefix, name);
        json_t *task = json_deep_copy(given), *sources = jget(task, "materials_from");
        jset(task, "agent", json_text(agent));
        if (json_is_string(sources))
            jset(task, "materials_from", sources = json_pack("[O]", sources));
        EACH_ITEM(sources, source)
            if (jget(written, json_string_value(source) ?: ""))
                json_array_set_new(sources, source_index,
                                   json_textf("%s%s", prefix, json_string_value(source)));
        jset(tasks, renamed, task);
    }
    return tasks;
}

Error *package_install(const json_t *manifest, const char *name, const char *parent, json_t **added) {
    Renaming renaming = {manifest, name, NULL};
    AUTO(json_t) agent = json_deep_copy(jget(manifest, "agent"));
    AUTO(json_t) models = models_of(&renaming);
    package_visit_models(agent, rename_model, &renaming);
    jset(agent, "workspace", jget(agent, "workspace") ? NULL : json_string("private"));
    EACH_ITEM(jget(agent, "skills"), skill)
        json_array_set_new(jget(agent, "skills"), skill_index,
                           json_textf("%s/%s", jstr(manifest, "top"), json_string_value(skill)));
    Error *err = renaming.replies ? save_replies(&renaming) : NULL;
    free(renaming.replies);
    if (!err)
        *added = json_pack("{s:O, s:[s], s:{s:O, s:O, s:o}}", "agent", agent, "parents", parent, "package",
                           "dir", jget(manifest, "dir"), "models", models, "tasks", tasks_of(manifest, name));
    return err;
}
