/* The process runtime: the same daemons, as local processes on loopback. */
#include "swarmctl/runtime/process/process.h"

#include <dirent.h>
#include <sys/stat.h>

#include "lib/base/file.h"
#include "lib/net/url.h"
#include "lib/spec/spec.h"
#include "lib/spec/supervisor.h"
#include "swarmctl/home/home.h"
#include "swarmctl/home/programs.h"
#include "swarmctl/runtime/storage.h"
#include "swarmctl/sandbox/sandbox.h"
#include "swarmctl/terminal/output.h"

#define OWNER_FILE "swarm.json"

DEFINE_AUTO(DIR, closedir)

/* Agent name to the descriptor of a listening socket that was bound to learn its port, until it starts. */
static json_t *listeners;

static char *swarm_path(const char *swarm, const char *below) {
    AUTO(char) home = agentfile_home();
    return xformat("%s/process/%s/%s", home, swarm, below);
}

char *process_agent_dir(const char *swarm, const char *agent) {
    AUTO(char) escaped = url_escape(agent);
    AUTO(char) below = xformat("agents/%s%s", *escaped == '.' ? "%" : "", escaped);
    return swarm_path(swarm, below);
}

char *process_front_dir(const char *swarm) {
    return swarm_path(swarm, PART_FRONT);
}

/* Each entry's name to its path. */
static json_t *list_folder(const char *path) {
    json_t *entries = json_object();
    AUTO(DIR) dir = opendir(path);
    for (struct dirent *entry; dir && (entry = readdir(dir));) {
        AUTO(char) child = path_join(path, entry->d_name);
        if (entry->d_name[0] != '.')
            json_object_set_new(entries, entry->d_name, json_string_nocheck(child));
    }
    return entries;
}

static json_t *agent_dirs(const char *swarm) {
    AUTO(char) path = swarm_path(swarm, "agents");
    return list_folder(path);
}

static json_t *inspect(const char *swarm, bool measure) {
    AUTO(char) owner_path = swarm_path(swarm, OWNER_FILE);
    json_t *found = NULL, *agents = json_object();
    error_free(file_read_json(owner_path, &found));
    found = found ?: json_object();
    json_object_set_new(found, "agents", agents);
    AUTO(json_t) dirs = agent_dirs(swarm);
    EACH_MEMBER(dirs, entry, dir) {
        json_t *agent = process_inspect(json_string_value(dir), measure);
        if (jbool(agent, "entry"))
            json_object_set(found, "url", jget(agent, "url"));
        json_object_set_new(agents, jstr(agent, "name"), agent);
    }
    return found;
}

static Op *inspect_start(const char *swarm, bool measure, Then then) {
    return op_return(NULL, inspect(swarm, measure), then);
}

static Op *swarms_start(Then then) {
    AUTO(char) home = agentfile_home();
    AUTO(char) root = path_join(home, "process");
    AUTO(json_t) dirs = list_folder(root);
    json_t *swarms = json_object();
    EACH_MEMBER(dirs, name, dir) {
        AUTO(json_t) found = inspect(name, false);
        json_object_set_new(found, "running", json_boolean(json_object_size(jget(found, "agents"))));
        if (jget(found, "owner"))
            json_object_set(swarms, name, found);
    }
    return op_return(NULL, swarms, then);
}

static int take_listener(const char *agent) {
    int fd = (int)jint_or(listeners, agent, -1);
    json_object_del(listeners, agent);
    return fd;
}

static void close_listeners(void) {
    EACH_MEMBER(listeners, agent, fd)
        close((int)json_integer_value(fd));
    json_decref(MOVE(listeners));
}

/* An agent keeps its port when it is replaced, so that its callers need not be told. */
static Error *choose_url(json_t *plan, const char *name, json_t *agent, const json_t *live) {
    const json_t *old = jget(jget(live, "agents"), name);
    const char *host = jstr(jget(agent, "shape"), "host");
    bool is_entry = jstr_is(plan, "entry", name), same_role = old && jbool(old, "entry") == is_entry;
    int port = is_entry ? (int)jint(plan, "port") : same_role ? url_port(jstr(old, "url")) : 0;
    const json_t *holder = NULL;
    EACH_MEMBER(jget(live, "agents"), other_name, other)
        if (is_entry ? jbool(other, "entry") : other == old)
            holder = other;
    if (holder && !jstr_is(holder, "state", "exited") && url_port(jstr(holder, "url")) == port) {
        json_object_set_new(agent, "url", runtime_url(host, port));
        return NULL;
    }
    int fd = -1;
    Error *err = runtime_listen(host, &port, !is_entry || !jbool(plan, "port_is_chosen"), &fd);
    if (err)
        return err;
    json_object_set_new(listeners, name, json_integer(fd));
    json_object_set_new(agent, "url", runtime_url(host, port));
    return NULL;
}

static void drop_container_settings(const char *name, json_t *shape) {
    static const char *const keys[] = {"image", "packages", "resources"};
    AUTO(json_t) dropped = json_array();
    for (size_t i = 0; i < COUNT(keys); i++) {
        if (jget(shape, keys[i]) && !jstr_is(shape, keys[i], "host"))
            json_array_append_new(dropped, json_string(keys[i]));
        json_object_del(shape, keys[i]);
    }
    json_object_del(shape, "loopback_ports");
    AUTO(char) list = text_list(dropped);
    if (json_array_size(dropped))
        output_progress("warning: %s runs as a process of this machine, without its %s", name, list);
}

Error *process_record_owner(const json_t *plan) {
    AUTO(char) agents = swarm_path(jstr(plan, "swarm"), "agents");
    AUTO(char) path = swarm_path(jstr(plan, "swarm"), OWNER_FILE);
    AUTO(json_t) owner = json_pack("{s:O, s:O, s:O}", "owner", jget(plan, "owner"), "file",
                                   jget(plan, "file"), "folder", jget(plan, "folder"));
    return access(path, F_OK) == 0 ? NULL : dir_create(agents, 0700) ?: file_write_json(path, owner, 0600);
}

static Error *prepare(json_t *plan) {
    AUTO(char) agentd = NULL;
    struct stat binary;
    Error *err = programs_find_agentd(&agentd);
    if (!err && !jbool(plan, "dry_run"))
        err = process_record_owner(plan);
    if (err || stat(agentd, &binary) < 0)
        return err ?: error_errno("read %s", agentd);
    AUTO(json_t) live = inspect(jstr(plan, "swarm"), false);
    close_listeners();
    listeners = json_object();
    EACH_MEMBER(jget(plan, "agents"), name, agent) {
        AUTO(char) dir = process_agent_dir(jstr(plan, "swarm"), name);
        drop_container_settings(name, jget(agent, "shape"));
        json_object_set_new(jget(agent, "shape"), "agentd",
                            json_textf("%lld %lld %llu", (long long)binary.st_size,
                                       (long long)binary.st_mtime, (unsigned long long)binary.st_ino));
        err = err ?: choose_url(plan, name, agent, live) ?: error_wrap(process_add_programs(plan, dir, agent), "%s", name);
    }
    if (jbool(plan, "dry_run"))
        close_listeners();
    return err;
}

static Op *prepare_start(json_t *plan, Then then) {
    return op_return(prepare(plan), NULL, then);
}

static Error *write_agent(const char *dir, const char *name, const json_t *agent) {
    json_t *env = json_object();
    EACH_MEMBER(jget(jget(agent, "spec"), "peers"), peer_name, peer) {
        AUTO(char) variable = spec_peer_variable(peer_name);
        if (!jbool(peer, "a2a"))
            json_object_set(env, variable, jget(peer, "url"));
    }
    const json_t *shape = jget(agent, "shape");
    AUTO(json_t) launch = json_pack("{s:s, s:O, s:O, s:b, s:O, s:o}", "name", name, "url", jget(agent, "url"),
                                    "shape_hash", jget(agent, "shape_hash"), "entry", jbool(shape, "entry"),
                                    "programs", jget(shape, "programs"), "env", env);
    json_object_set(launch, "host", jget(shape, "host"));
    AUTO(char) state = path_join(dir, STATE_DIR);
    AUTO(char) spec_path = path_join(dir, SPEC_FILE);
    AUTO(char) launch_path = path_join(dir, SUPERVISOR_LAUNCH);
    return dir_create(state, 0700)
               ?: file_write_json(launch_path, launch, 0600) ?: file_write_json(spec_path, jget(agent, "spec"), 0600);
}

typedef struct {
    Op op;
    json_t *subject;
    bool volumes;
} Pending;

static void pending_clear(void *pending) {
    json_decref(((Pending *)pending)->subject);
}

/* Takes `subject`. */
static Pending *pending_new(json_t *subject, Then then) {
    static const OpType type = {.size = sizeof(Pending), .clear = pending_clear};
    Pending *pending = op_new(&type, then);
    pending->subject = subject;
    return pending;
}

static void spawned(Error *err, json_t *result, void *user) {
    Pending *pending = user;
    op_finish(&pending->op, err, err ? NULL : json_pack("{s:O}", "url", pending->subject));
}

static Op *start_start(const json_t *plan, const char *name, Then then) {
    const json_t *agent = jget(jget(plan, "agents"), name);
    AUTO(char) dir = process_agent_dir(jstr(plan, "swarm"), name);
    int listener = take_listener(name), port = url_port(jstr(agent, "url"));
    Error *err =
        (listener < 0 ? runtime_listen(jstr(jget(agent, "shape"), "host"), &port, false, &listener) : NULL)
            ?: write_agent(dir, name, agent);
    if (err) {
        fd_close(&listener);
        return op_return(err, NULL, then);
    }
    Pending *pending = pending_new(json_share(jget(agent, "url")), then);
    process_spawn_start(dir, listener, THEN(pending, spawned));
    return &pending->op;
}

/* Its folders, which hold the journal and workspaces, stay. */
static void stopped(Error *err, json_t *result, void *user) {
    Pending *pending = user;
    AUTO(json_t) entries = err ? NULL : list_folder(json_string_value(pending->subject));
    EACH_MEMBER(entries, name, path)
        if (unlink(json_string_value(path)) < 0 && errno != EISDIR && errno != ENOENT && !err)
            err = error_errno("remove %s", json_string_value(path));
    op_finish(&pending->op, err, NULL);
}

static Op *remove_dir_start(const char *dir, Then then) {
    Pending *pending = pending_new(json_string_nocheck(dir), then);
    process_stop_start(dir, THEN(pending, stopped));
    return &pending->op;
}

static Op *remove_start(const char *swarm, const char *agent, Then then) {
    AUTO(char) dir = process_agent_dir(swarm, agent);
    return remove_dir_start(dir, then);
}

static Op *restart_start(const char *swarm, const char *agent, Then then) {
    AUTO(char) dir = process_agent_dir(swarm, agent);
    return process_restart_start(dir, then);
}

/* Tools leave read-only folders behind, such as Go's module cache, whose entries could not be removed. */
static void make_writable(const char *path) {
    AUTO(DIR) dir = chmod(path, 0700) == 0 ? opendir(path) : NULL;
    for (struct dirent *entry; dir && (entry = readdir(dir));) {
        AUTO(char) child = path_join(path, entry->d_name);
        if (entry->d_type == DT_DIR && !text_is(entry->d_name, ".") && !text_is(entry->d_name, ".."))
            make_writable(child);
    }
}

static void all_removed(Error *err, json_t *result, void *user) {
    Pending *pending = user;
    json_decref(result);
    if (!err && pending->volumes) {
        make_writable(json_string_value(pending->subject));
        err = dir_remove(json_string_value(pending->subject));
    }
    op_finish(&pending->op, err, NULL);
}

static Op *down_start(const char *swarm, bool volumes, Then then) {
    close_listeners();
    AUTO(char) root = swarm_path(swarm, "");
    Pending *pending = pending_new(json_string_nocheck(root), then);
    pending->volumes = volumes;
    error_free(sandbox_remove_covers(swarm)); /* the next `up` writes them afresh */
    Op *all = op_all(false, THEN(pending, all_removed));
    AUTO(json_t) dirs = agent_dirs(swarm);
    EACH_MEMBER(dirs, entry, dir)
        remove_dir_start(json_string_value(dir), op_all_slot(all));
    return &pending->op;
}

static const Runtime process_runtime = {
    .name = "process",
    .swarms_start = swarms_start,
    .inspect_start = inspect_start,
    .prepare_start = prepare_start,
    .start_start = start_start,
    .remove_start = remove_start,
    .restart_start = restart_start,
    .down_start = down_start,
    .logs_start = process_logs_start,
    .check_start = process_check_start,
    .storage = &process_storage,
};
TABLE_ROW(runtimes, process_runtime);
