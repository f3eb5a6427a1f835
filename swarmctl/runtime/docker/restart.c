/* Restarts an agent's containers. The engine would refuse one whose read-only file has been deleted, and
 * would create a covered one again, so their mounts are first brought in line with what exists. */
#include <fcntl.h>

#include "lib/base/file.h"
#include "lib/cover/link.h"
#include "swarmctl/runtime/docker/docker.h"
#include "swarmctl/runtime/engine/container.h"
#include "swarmctl/runtime/engine/engine.h"
#include "swarmctl/runtime/engine/names.h"

/* Where the container's `path` is on this machine, by the deepest bind mount that holds it, or NULL. The
 * caller frees it. */
static char *on_host(const json_t *mounts, const char *path) {
    const json_t *deepest = NULL;
    EACH_ITEM(mounts, mount)
        if (jstr_is(mount, "Type", "bind") && path_is_within(path, jstr(mount, "Target")) &&
            strlen(jstr(mount, "Target")) > strlen(jstr_or(deepest, "Target", "")))
            deepest = mount;
    return deepest ? xformat("%s%s", jstr(deepest, "Source"), path + strlen(jstr(deepest, "Target"))) : NULL;
}

static bool exists_on_host(const json_t *mounts, const json_t *guard) {
    AUTO(char) parent = path_parent(jstr(guard, "path"));
    AUTO(char) folder = on_host(mounts, parent);
    if (!folder)
        return true; /* the guarded path is itself a volume */
    AUTO(char) path = path_join(folder, basename(jstr(guard, "path")));
    return jbool(guard, "covered") ? cover_fits(path, jbool(guard, "is_dir")) : access(path, F_OK) == 0;
}

static bool drop_mount(json_t *mounts, const char *target) {
    EACH_ITEM(mounts, mount)
        if (jstr_is(mount, "Target", target))
            return json_array_remove(mounts, mount_index) == 0;
    return false;
}

/* `config` is the tool host's. Gives whether any mount was dropped. */
static bool fit_mounts(json_t *mounts, const json_t *config) {
    AUTO(char) folder = jget(config, "links") ? on_host(mounts, jstr(config, "links")) : NULL;
    AUTO_FD links = folder ? open(folder, O_PATH | O_CLOEXEC) : -1;
    bool dropped = false;
    EACH_ITEM(jget(config, "guards"), guard) {
        if (!jbool(guard, "remounts"))
            continue;
        bool exists = exists_on_host(mounts, guard);
        if (folder && jbool(guard, "covered")) {
            cover_link_set(links, guard_index, exists ? jstr(guard, "path") : NULL);
        } else if (!exists && drop_mount(mounts, jstr(guard, "path"))) {
            jset(guard, "remounts", json_false());
            dropped = true;
        }
    }
    return dropped;
}

typedef struct {
    Sequence sequence;
    const char *swarm, *agent;
    json_t *containers; /* the agent's, as listed */
    const char *id;     /* in the sequence for one of those */
} Restart;

static void restart_clear(void *self) {
    json_decref(((Restart *)self)->containers);
}

/* From the engine's account of it. Without the hash of its shape, the next `up` replaces it. */
static Op *recreate(void *self, const json_t *detail) {
    json_t *container = jget(detail, "Config");
    json_object_del(jget(container, "Labels"), LABEL_SHAPE);
    json_object_del(container, "Hostname");
    json_object_set(container, "HostConfig", container_host(detail));
    return container_launch_start(jstr(detail, "Name") + 1, container, NEXT(self));
}

static Op *stop(void *self) {
    Restart *restart = self;
    return engine_start(ENGINE_POST(NULL), NEXT(self), "/containers/%s/stop?t=%d", restart->id, STOP_SECONDS);
}

static Op *inspect(void *self) {
    Restart *restart = self;
    return engine_start(ENGINE_GET, NEXT(self), "/containers/%s/json", restart->id);
}

static Op *start(void *self) {
    Restart *restart = self;
    json_t *words = jget(jget(restart->sequence.last, "Config"), "Cmd");
    json_t *last = json_array_get(words, json_array_size(words) - 1);
    AUTO(json_t) config = NULL; /* stays so for a daemon */
    if (text_after(json_string_value(last) ?: "", "{"))
        error_free(json_parse(json_string_value(last), json_string_length(last), &config));
    if (!fit_mounts(jget(container_host(restart->sequence.last), "Mounts"), config))
        return engine_start(ENGINE_POST(NULL), NEXT(self), "/containers/%s/start", restart->id);
    AUTO(char) text = json_compact(config);
    json_string_set(last, text);
    return recreate(self, restart->sequence.last);
}

static Op *for_each_container(Restart *restart, Step *const *steps) {
    Op *all = op_all(false, NEXT(restart));
    EACH_ITEM(restart->containers, container) {
        const char *role = label_of(container, LABEL_ROLE);
        if (!text_is(role, ROLE_AGENT) && !role_runs_tools(role))
            continue;
        Restart *one = sequence_new(sizeof *one, NULL, op_all_slot(all));
        one->id = jstr(container, "Id");
        sequence_run(one, steps);
    }
    return all;
}

static Op *list_containers(void *self) {
    Restart *restart = self;
    return containers_list_start(restart->swarm, restart->agent, NULL, NEXT(self));
}

static Op *stop_all(void *self) {
    static Step *const steps[] = {stop, NULL};
    Restart *restart = self;
    if (!json_array_size(restart->sequence.last))
        return sequence_end(
            self,
            error_remedy(error_new(ERR_NOT_FOUND, "%s has no container", restart->agent), "swarmctl up"),
            NULL);
    restart->containers = MOVE(restart->sequence.last);
    return for_each_container(self, steps);
}

static Op *start_all(void *self) {
    static Step *const steps[] = {inspect, start, NULL};
    return for_each_container(self, steps);
}

Op *docker_restart_start(const char *swarm, const char *agent, Then then) {
    static Step *const steps[] = {list_containers, stop_all, start_all, NULL};
    Restart *restart = sequence_new(sizeof *restart, restart_clear, then);
    restart->swarm = swarm;
    restart->agent = agent;
    return sequence_run(restart, steps);
}
