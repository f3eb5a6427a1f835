#include "swarmctl/swarm/names.h"

#include <ctype.h>

#include "lib/base/file.h"
#include "lib/base/id.h"
#include "swarmctl/agentfile/agentfile.h"
#include "swarmctl/swarm/pool.h"
#include "swarmctl/swarm/swarm.h"

enum { MAX_NAME = 63, SUFFIX_LENGTH = 6, RUNTIME_ANSWER_MS = 10000 };

/* Links in its folder's path are resolved, but not the file's own: its .env is the one beside the link. */
static char *canonical_file(const char *folder, const char *file) {
    AUTO(char) path = path_join(folder, file);
    AUTO(char) parent = path_parent(path);
    AUTO(char) real = realpath(parent, NULL);
    return path_join(real ?: parent, strrchr(path, '/') + 1);
}

Error *project_new(const char *file, json_t **project) {
    AUTO(char) folder = getcwd(NULL, 0);
    if (!folder)
        return error_errno("find the working folder");
    AUTO(char) path = canonical_file(folder, file);
    AUTO(char) both = xformat("%s\n%s", path, folder);
    *project = json_pack("{s:s, s:s, s:s}", "file", path, "folder", folder, "owner", id_hash_text(both).text);
    return *project ? NULL
                    : error_new(ERR_INVALID, "the path %s, or the working folder's, is not UTF-8", path);
}

static bool fits_name(char c) {
    return isascii(c) && (isalnum(c) || c == '-' || c == '_' || c == '.');
}

Error *swarm_name_check(const char *name) {
    bool valid = isascii(*name) && isalnum(*name) && strlen(name) <= MAX_NAME;
    for (const char *at = name; *at; at++)
        valid = valid && fits_name(*at);
    return valid ? NULL
                 : error_remedy(
                       error_new(ERR_INVALID, "\"%s\" cannot be a swarm's name", name),
                       "use up to %d letters, digits, '-', '_' and '.', starting with a letter or digit",
                       MAX_NAME);
}

static char *made_fit(const char *text, size_t limit) {
    Buf name = {0};
    for (bool gap = false; *text && name.length + gap < limit; text++) {
        if (!fits_name(*text) || (!name.length && !isalnum(*text))) {
            gap = name.length;
            continue;
        }
        buf_printf(&name, "%s%c", gap ? "-" : "", *text);
        gap = false;
    }
    if (!name.length)
        buf_puts(&name, "swarm");
    return buf_take(&name);
}

char *swarm_name_of(const json_t *model, const json_t *project) {
    const size_t limit = MAX_NAME - SUFFIX_LENGTH - 1;
    if (jstr(model, "name"))
        return made_fit(jstr(model, "name"), MAX_NAME);
    if (!jstr_is(model, "entry", "root"))
        return made_fit(jstr(model, "entry"), limit);
    AUTO(char) folder = path_parent(jstr(project, "file"));
    AUTO(char) stem = xstrdup(strrchr(jstr(project, "file"), '/') + 1);
    *(strrchr(stem, '.') ?: stem + strlen(stem)) = '\0';
    return made_fit(strcasecmp(stem, "agentfile") ? stem : strrchr(folder, '/') + 1, limit);
}

char *swarm_name_suffixed(const char *name, const json_t *project) {
    return xformat("%s-%.*s", name, SUFFIX_LENGTH, jstr(project, "owner"));
}

json_t *swarms_named(const json_t *known, const char *name) {
    EACH_ITEM(known, swarm)
        if (jstr_is(swarm, "swarm", name))
            return swarm;
    return NULL;
}

static void add_lost(json_t *known, const Runtime *runtime, const char *name, const json_t *found) {
    json_t *same = swarms_named(known, name);
    if (!same) {
        same =
            json_pack("{s:s, s:O?, s:O?, s:O?, s:b, s:[]}", "swarm", name, "owner", jget(found, "owner"),
                      "file", jget(found, "file"), "folder", jget(found, "folder"), "lost", true, "runtimes");
        json_array_append_new(known, same);
    }
    if (!jbool(same, "lost") || !jstr_is(same, "owner", jstr(found, "owner")))
        return;
    json_array_append_new(jget(same, "runtimes"), json_string(runtime->name));
    if (!jbool(same, "running")) {
        json_object_set_new(same, "runtime", json_string(runtime->name));
        json_object_set_new(same, "running", json_boolean(jbool(found, "running")));
    }
}

Error *swarms_add_lost(json_t *known, const Runtime *only, bool *complete) {
    *complete = true;
    EACH_ROW(Runtime, runtimes, runtime) {
        if (only && runtime != only)
            continue;
        AUTO(json_t) swarms = NULL;
        AUTO(Error) err = AWAIT(&swarms, op_limit(runtime->swarms_start(AWAITED), RUNTIME_ANSWER_MS,
                                                  error_new(ERR_TIMEOUT, "no answer")));
        if (error_is(err, ERR_INTERRUPTED))
            return MOVE(err);
        *complete = *complete && !err;
        EACH_MEMBER(swarms, name, found)
            add_lost(known, runtime, name, found);
    }
    return NULL;
}

/* How surely a command that names no swarm means this one; 0 is not at all. */
typedef enum { UNRELATED, ANY_RUNNING, SAME_FILE, SAME_FOLDER, SAME_PROJECT } Kinship;

static Kinship kinship(const json_t *swarm, const json_t *project, bool has_file, bool to_delete) {
    const char *file = jstr_or(swarm, "file", "");
    bool running = jbool(swarm, "running"), here = jstr_is(swarm, "folder", jstr(project, "folder"));
    if (!has_file && here && (running || to_delete))
        return SAME_FOLDER;
    if (!has_file)
        return running && !jbool(swarm, "lost") ? ANY_RUNNING : UNRELATED;
    if (jstr_is(project, "file", file)) {
        AUTO(char) beside = path_parent(file);
        return here ? SAME_PROJECT : !to_delete || jstr_is(swarm, "folder", beside) ? SAME_FILE : UNRELATED;
    }
    bool renamed = here && running && !jbool(project, "given") && access(file, F_OK) < 0;
    return renamed ? SAME_FOLDER : UNRELATED;
}

static Error *not_found(const json_t *known, Error *err) {
    AUTO(json_t) running = json_array();
    EACH_ITEM(known, swarm)
        if (jbool(swarm, "running") && !jbool(swarm, "lost"))
            json_array_append(running, jget(swarm, "swarm"));
    AUTO(char) list = text_list(running);
    return *list ? error_remedy(err, "swarmctl up, or --name with one of: %s", list)
                 : error_remedy(err, "swarmctl up");
}

/* Among equal kin: one that runs, then the project's default one. For deleting, a stopped default ties with a
 * running one from --name, so that `down` and then `down --volumes` cannot mean two different swarms. */
static int rank_of(const json_t *swarm, Kinship kin, bool to_delete) {
    bool running = jbool(swarm, "running"), is_default = kin == SAME_PROJECT && !jbool(swarm, "named");
    return kin ? 4 * (int)kin + (to_delete && is_default && !running ? 2 : 2 * running + is_default) : 0;
}

static Error *none_from_file(const json_t *known, const char *file) {
    EACH_ITEM(known, swarm)
        if (jbool(swarm, "running") && jstr_is(swarm, "file", file))
            return error_new(ERR_NOT_FOUND,
                             "%s runs from this file but belongs to the folder %s; to mean it, add --name %s",
                             jstr(swarm, "swarm"), jstr_or(swarm, "folder", "?"), jstr(swarm, "swarm"));
    return error_new(ERR_NOT_FOUND, "no swarm is running from %s", file);
}

static Error *select_kin(const json_t *known, const json_t *project, bool has_file, bool to_delete,
                         json_t **out) {
    AUTO(json_t) best = json_object();
    int best_rank = 1;
    EACH_ITEM(known, swarm) {
        int rank = rank_of(swarm, kinship(swarm, project, has_file, to_delete), to_delete);
        if (rank > best_rank)
            json_object_clear(best);
        if (rank >= best_rank)
            json_object_set(best, jstr(swarm, "swarm"), swarm);
        best_rank = MAX(best_rank, rank);
    }
    json_t *first = json_object_iter_value(json_object_iter(best));
    if (!first)
        return not_found(known, has_file ? none_from_file(known, jstr(project, "file"))
                                         : error_new(ERR_NOT_FOUND, "no swarm is running"));
    if (json_object_size(best) > 1 && (jbool(first, "running") || to_delete)) {
        AUTO(char) list = text_list(best);
        return error_remedy(error_new(ERR_INVALID, "there are several swarms: %s", list),
                            "say which with --name");
    }
    *out = json_incref(first);
    return NULL;
}

/* A pool that could not be listed may be there all the same, and say why. */
static Error *check_unlisted(const char *name) {
    AUTO(json_t) pool = NULL;
    return swarm_name_check(name) ?: pool_read(name, &pool);
}

Error *swarms_select(const json_t *known, const json_t *args, bool to_delete, json_t **out) {
    const char *name = jstr(args, "name"), *given = jstr(args, "file");
    if (name && !swarms_named(known, name))
        return check_unlisted(name)
                   ?: not_found(known, error_new(ERR_NOT_FOUND, "no swarm is named %s", name));
    if (name) {
        *out = json_incref(swarms_named(known, name));
        return NULL;
    }
    AUTO(char) file = NULL;
    AUTO(json_t) project = NULL;
    error_free(agentfile_find(given, &file)); /* the file may have gone since `up` */
    Error *err = project_new(file ?: given ?: "", &project);
    json_object_set_new(project, "given", json_boolean(given));
    return err ?: select_kin(known, project, file || given, to_delete, out);
}

Error *swarm_find(const json_t *args, json_t **pool) {
    AUTO(json_t) known = pool_list();
    AUTO(json_t) found = NULL;
    AUTO(Error) err = swarms_select(known, args, false, &found);
    bool complete;
    if (error_is(err, ERR_NOT_FOUND)) {
        error_free(MOVE(err));
        err = swarms_add_lost(known, NULL, &complete) ?: swarms_select(known, args, false, &found);
    }
    if (err)
        return MOVE(err);
    const char *name = jstr(found, "swarm");
    if (!jbool(found, "running"))
        return not_found(known, error_new(ERR_NOT_FOUND, "the swarm %s is not running", name));
    if (jbool(found, "lost"))
        return check_unlisted(name)
                   ?: error_remedy(error_new(ERR_FAILED,
                                             "the swarm %s exists, but its pool file is missing or damaged",
                                             name),
                                   "swarmctl up to take it back with new tokens, or swarmctl down");
    *pool = MOVE(found);
    return NULL;
}

Error *swarm_check_agent(const json_t *pool, const char *agent) {
    const json_t *agents = jget(pool, "agents");
    if (jget(agents, agent))
        return NULL;
    AUTO(char) list = text_list(agents);
    const char *closest = text_closest(agent, agents);
    Error *err =
        error_new(ERR_INVALID, "%s has no agent \"%s\"; its agents are %s", jstr(pool, "swarm"), agent, list);
    return closest ? error_remedy(err, "%s", closest) : err;
}
