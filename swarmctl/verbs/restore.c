#include <fcntl.h>

#include "swarmctl/agentfile/agentfile.h"
#include "swarmctl/backup/backup.h"
#include "swarmctl/swarm/swarm.h"
#include "swarmctl/terminal/output.h"

/* Leaves `*lock` held, and the swarm with no state. */
static Error *clear(const json_t *args, const json_t *pool, PoolLock **lock) {
    const char *swarm = jstr(pool, "swarm");
    if (!jbool(args, "replace"))
        return error_remedy(error_new(ERR_CONFLICT, "the swarm %s has journals of its own", swarm),
                            "--replace, which stops it and deletes them; or another --name");
    AUTO(json_t) since = NULL;
    pool_unlock(MOVE(*lock));
    Error *err = swarm_down(pool, true) ?: pool_lock(swarm, lock) ?: pool_read(swarm, &since);
    return err ?: since ? error_new(ERR_CONFLICT, "the swarm %s has just been started again", swarm) : NULL;
}

/* Paths in the folder `from` get the folder `to`, also where a provider's name precedes them. */
static void move_paths(json_t *value, const char *from, const char *to) {
    const char *text = json_string_value(value), *at = text ? strstr(text, from) : NULL;
    if (at && at[strlen(from)] == '/') {
        AUTO(char) moved = xformat("%.*s%s%s", (int)(at - text), text, to, at + strlen(from));
        json_string_set_nocheck(value, moved);
    }
    EACH_ITEM(value, item)
        move_paths(item, from, to);
    EACH_MEMBER(value, key, member)
        move_paths(member, from, to);
}

/* Where the next `up` will want each agent, those that `swarmctl agent` added included. */
static Error *read_placements(const json_t *manifest, const json_t *pool, json_t **placements) {
    AUTO(json_t) options = json_copy(jget(pool, "options"));
    AUTO(json_t) verdict = NULL;
    jset(options, "changes", json_deep_copy(jget(manifest, "changes")));
    Error *err = agentfile_validate(jstr(pool, "file"), options, NULL, &verdict);
    const char *environment = jstr(options, "environment");
    const json_t *fault = json_array_get(jget(verdict, "errors"), 0);
    if (environment && fault)
        return error_remedy(error_new(ERR_INVALID, "%s", jstr_or(fault, "message", "the file has errors")),
                            "swarmctl validate --environment %s", environment);
    *placements = json_incref(jget(verdict, "placements"));
    return err;
}

/* Half a swarm must not be left for `up` to find. */
static Error *fill(int fd, const json_t *manifest, json_t *pool, const json_t *placements) {
    const Runtime *runtime = NULL;
    json_object_update_new(pool, json_pack("{s:b, s:[O], s:O, s:O*}", "running", false, "runtimes",
                                           jget(pool, "runtime"), "agents", jget(manifest, "agents"),
                                           "changes", jget(manifest, "changes")));
    AUTO(char) files = pool_files_folder(jstr(pool, "swarm"));
    move_paths(pool, jstr(manifest, "files"), files);
    Error *err = runtime_find(jstr(pool, "runtime"), &runtime) ?: backup_unpack(fd, pool, placements) ?: pool_write(pool);
    if (err && runtime)
        error_free(AWAIT(NULL, runtime->down_start(jstr(pool, "swarm"), true, AWAITED))
                       ?: pool_delete(jstr(pool, "swarm")));
    return err;
}

static Error *restore(const json_t *args, int fd, const json_t *manifest, json_t **pool) {
    const char *runtime = jstr(args, "runtime") ?: jstr(manifest, "runtime");
    const Storage *storage = NULL;
    AUTO(PoolLock) lock = NULL;
    AUTO(json_t) placements = NULL;
    bool has_state;
    return backup_storage(runtime, &storage) ?: swarm_claim(args, runtime, pool, &has_state, &lock) ?: read_placements(manifest, *pool, &placements) ?: (storage->prepare ? storage->prepare(*pool, jget(manifest, "agents"), placements) : NULL) ?: (has_state ? clear(args, *pool, &lock) : NULL) ?: fill(fd, manifest, *pool, placements);
}

static void report(const json_t *args, const json_t *manifest, const json_t *pool) {
    const char *swarm = jstr(pool ?: manifest, "swarm"), *runtime = jstr(pool ?: manifest, "runtime");
    const char *at = jstr(manifest, "created_at");
    AUTO(json_t) facts = json_pack("{s:s, s:s, s:s}", "swarm", swarm, "runtime", runtime, "created_at", at);
    if (jbool(args, "json"))
        output_json(facts);
    else
        output(stdout, PLAIN, pool ? "%s is restored as of %s\n" : "This is a whole backup of %s as of %s\n",
               swarm, at);
    if (pool)
        output_progress(
            "To start it, and resume the runs that were unfinished then: swarmctl up --runtime %s%s%s",
            runtime, jbool(pool, "named") ? " --name " : "", jbool(pool, "named") ? swarm : "");
}

static Error *run(const json_t *args) {
    const char *path = verb_operand(args, 0);
    AUTO(json_t) manifest = NULL;
    AUTO(json_t) pool = NULL;
    AUTO_FD fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return error_errno("open %s", path);
    Error *err = backup_verify(fd, &manifest)
                     ?: jbool(args, "check") ? NULL
                                             : restore(args, fd, manifest, &pool);
    if (!err)
        report(args, manifest, pool);
    return error_wrap(err, "restore %s", path);
}

static const Flag flags[] = {
    {"runtime", 0, "RUNTIME", "The runtime to restore it for (default: the one that it ran in)", false},
    {"replace", 0, NULL, "Stop the swarm and delete its present state, once the backup is checked", false},
    {"registry", 0, "HOST[/PATH]", "In a cluster, where the nodes get their images (default: the swarm's)",
     false},
    {"environment", 0, "NAME", "In a cluster, read each `placement` with this entry of `environments`",
     false},
    {"env-file", 0, "FILE", "In a cluster, read each `placement` with this file's variables too", true},
    {"check", 0, NULL, "Only check that the backup is whole", false},
    {0},
};

static const Verb restore_verb = {
    .name = "restore",
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .help = "Give this agentfile's swarm the state in a backup",
    .details = "It starts nothing and needs no key: the next up resumes the runs that were unfinished.",
    .group = GROUP_ADMIN,
    .flags = {flags},
    .run = run,
};
TABLE_ROW(verbs, restore_verb);
