#include "swarmctl/agentfile/env/env.h"

#include <pwd.h>
#include <sys/stat.h>

#include "lib/base/file.h"
#include "lib/net/url.h"
#include "swarmctl/agentfile/env/dotenv.h"
#include "swarmctl/terminal/output.h"

struct Env {
    json_t *layers, *paths; /* each file's variables and path, the strongest first */
    const json_t *project;  /* the layer of the .env, which may lie where tools can write */
};

char *agentfile_home(void) {
    const char *chosen = getenv("AGENTFILE_HOME"), *home = getenv("HOME");
    if (!text_is_blank(chosen)) {
        AUTO(char) here = getcwd(NULL, 0);
        return path_join(here ?: "/", chosen);
    }
    const struct passwd *user = text_is_blank(home) ? getpwuid(getuid()) : NULL;
    return path_join(user ? user->pw_dir : home ?: "/", ".agentfile");
}

typedef enum { FILE_NAMED, FILE_PROJECT, FILE_HOME } FileRole;

static Error *add_file(Env *env, const char *dir, const char *name, FileRole role) {
    AUTO(char) path = path_join(dir, name);
    struct stat info;
    /* A folder called .env is a Python virtual environment. */
    bool exists = stat(path, &info) == 0, folder = exists && S_ISDIR(info.st_mode);
    if (role == FILE_NAMED && (!exists || folder))
        return error_new(ERR_INVALID, "there is no env file %s", path);
    if (folder)
        return NULL;
    json_t *layer = NULL;
    Error *err = exists ? dotenv_read(path, role != FILE_PROJECT, &layer) : NULL;
    if (err)
        return err;
    json_array_append_new(env->layers, layer ?: json_object());
    json_array_append_new(env->paths, json_string_nocheck(path));
    if (role == FILE_PROJECT)
        env->project = layer;
    return NULL;
}

Error *env_load(const char *dir, const json_t *files, Env **out) {
    AUTO(Env) env = xalloc(sizeof *env);
    env->layers = json_array();
    env->paths = json_array();
    AUTO(char) here = getcwd(NULL, 0);
    AUTO(char) home = agentfile_home();
    Error *err = NULL;
    for (size_t i = json_array_size(files); i-- && !err;)
        err = add_file(env, here ?: "/", json_string_value(json_array_get(files, i)), FILE_NAMED);
    err = err ?: add_file(env, dir, ".env", FILE_PROJECT) ?: add_file(env, home, "env", FILE_HOME);
    if (!err)
        *out = MOVE(env);
    return err;
}

void env_free(Env *env) {
    if (!env)
        return;
    json_decref(env->layers);
    json_decref(env->paths);
    free(env);
}

/* Sets `*from` to the layer that gave the value, or NULL for the environment. */
static const char *look_up(const Env *env, const char *name, const json_t *skipped, const json_t **from) {
    *from = NULL;
    const char *value = getenv(name);
    if (value && *value)
        return value;
    EACH_ITEM(env->layers, layer) {
        const char *needs = jstr(jget(layer, name), "needs");
        if (needs) {
            output(stderr, YELLOW,
                   "warning: %s in %s is left unset: it uses ${%s}, which that file does not set\n", name,
                   json_string_value(json_array_get(env->paths, layer_index)), needs);
            json_object_del(layer, name);
        }
        value = jstr(layer, name);
        if (layer != skipped && value && *value) {
            *from = layer;
            return value;
        }
    }
    return NULL;
}

const char *env_get(const Env *env, const char *name) {
    const json_t *from;
    return look_up(env, name, NULL, &from);
}

const char *env_get_for_key(const Env *env, const char *name, const char *key_name) {
    const json_t *from = NULL;
    bool key_is_elsewhere = key_name && look_up(env, key_name, NULL, &from) && from != env->project;
    return look_up(env, name, key_is_elsewhere ? env->project : NULL, &from);
}

bool env_project_gives(const Env *env, const char *value) {
    EACH_MEMBER(env->project, name, given)
        if (text_is(json_string_value(given), value) && !text_is(getenv(name), value))
            return true;
    return false;
}

bool env_key_may_go_unnamed(const Env *env, const char *key, const char *url) {
    return env_project_gives(env, key) || url_loopback_port(url);
}

const json_t *env_files(const Env *env) {
    return env->paths;
}
