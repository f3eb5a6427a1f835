#include "swarmctl/runtime/docker/volumes.h"

#include "lib/base/file.h"
#include "swarmctl/archive/tar.h"
#include "swarmctl/runtime/docker/docker.h"
#include "swarmctl/runtime/engine/engine.h"
#include "swarmctl/runtime/engine/layout.h"
#include "swarmctl/runtime/engine/names.h"
#include "swarmctl/runtime/storage.h"

typedef struct Walk Walk;

/* Goes over the volumes of one of an agent's containers. */
struct Walk {
    const Plan *plan;
    const Workload *workload;
    json_t *container;
    /* `owner` is NULL if another container's walk gives it one. */
    void (*visit)(Walk *walk, Volume volume, const char *owner);
    /* When staging: the upload, and the set of the volumes in it. */
    Tar *tar;
    json_t *staged;
};

static void visit_own(Walk *walk, Volume volume, const char *owner) {
    volume.agent = walk->workload->name;
    walk->visit(walk, volume, owner);
}

static bool share_workspace(const Tools *a, const Tools *b) {
    return text_is(a->workspace.target, b->workspace.target) && !a->workspace.source == !b->workspace.source;
}

/* A sidecar shares the agent's private workspace if it has it at the same path. */
static void walk_tools(Walk *walk, const Tools *tools, const char *prefix) {
    const char *user = docker_plan(walk->plan)->facts.tool_user;
    bool is_agents = share_workspace(tools, walk->workload->tool_hosts.items->tools);
    AUTO(char) home = xformat("%s" PART_HOME, prefix);
    AUTO(char) tmp = xformat("%stmp", prefix);
    AUTO(char) work = xformat("%s" PART_WORKSPACE, is_agents ? "" : prefix);
    visit_own(walk, (Volume){.target = tools->home, .part = home, .stored = true}, user);
    /* Not a tmpfs, so that a run which resumes after a crash finds its files. */
    visit_own(walk, (Volume){.target = "/tmp", .part = tmp}, user);
    if (!tools->workspace.source)
        visit_own(walk, (Volume){.target = tools->workspace.target, .part = work, .stored = true}, user);
}

static void walk_tool_host(Walk *walk, const Component *host) {
    AUTO(char) prefix = host->tools->sidecar ? xformat("%s-", host->id) : xstrdup("");
    AUTO(char) socket = xformat(PART_SOCKET, host->id);
    visit_own(walk, (Volume){.target = SOCKET_DIR, .part = socket}, docker_plan(walk->plan)->facts.tool_user);
    walk_tools(walk, host->tools, prefix);
}

static void walk_daemon(Walk *walk) {
    const Workload *workload = walk->workload;
    visit_own(walk, (Volume){.target = PRIVATE_DIR, .part = "private"}, DAEMON_USER);
    visit_own(walk, (Volume){.target = STATE_DIR, .part = PART_JOURNAL, .stored = true}, DAEMON_USER);
    if (workload->is_entry)
        walk->visit(walk, (Volume){.target = FRONT_DIR, .part = PART_FRONT, .stored = true}, DAEMON_USER);
    walk->visit(walk, (Volume){.target = LOOPBACK_DIR, .part = PART_LOOPBACK}, DAEMON_USER);
    EACH_OF(workload->tool_hosts, host) {
        AUTO(char) target = xformat(TOOL_HOST_DIR, host->id);
        AUTO(char) socket = xformat(PART_SOCKET, host->id);
        visit_own(walk, (Volume){.target = target, .part = socket, .read_only = true}, NULL);
    }
}

static void mount(Walk *walk, Volume volume, const char *owner) {
    container_add_volume(walk->container, &volume);
}

void volumes_mount(json_t *container, const Plan *plan, const Workload *workload,
                   const Component *component) {
    Walk walk = {.plan = plan, .workload = workload, .container = container, .visit = mount};
    if (component->id)
        walk_tool_host(&walk, component);
    else
        walk_daemon(&walk);
}

json_t *volumes_staging_container(Identity identity, const char *agent, const char *image) {
    json_t *container = container_new(identity, agent, ROLE_STAGING, image, DAEMON_USER);
    container_configure(container, json_pack("{s:b}", "ReadonlyRootfs", false)); /* or it takes no upload */
    return container;
}

static mode_t mode_of(const Volume *volume) {
    if (text_is(volume->target, SOCKET_DIR))
        return 0755; /* for the daemon */
    return text_is(volume->target, "/tmp") ? 01777 : 0700;
}

static void stage(Walk *walk, Volume volume, const char *owner) {
    AUTO(char) name = name_of_part(walk->plan->swarm, volume.agent, volume.part);
    if (!owner || jget(walk->staged, name))
        return;
    jset(walk->staged, name, json_true());
    tar_add_folder(walk->tar, name, mode_of(&volume), owner);
    if (text_is(volume.target, PRIVATE_DIR)) {
        AUTO(char) path = path_join(name, SPEC_NAME);
        AUTO_BUF spec = {0};
        buf_json(&spec, walk->workload->spec->json);
        tar_add_file(walk->tar, path, 0600, owner, &spec);
    }
    AUTO(char) target = path_join(DATA_DIR, name);
    volume.target = target;
    container_add_volume(walk->container, &volume);
}

typedef struct {
    Sequence sequence;
    json_t *container;
    Buf archive;
    char *id;
    Error *fault; /* of the upload, kept while the container is removed */
} Fill;

static void fill_clear(void *self) {
    Fill *fill = self;
    json_decref(fill->container);
    buf_clear(&fill->archive);
    free(fill->id);
    error_free(fill->fault);
}

static Op *create_container(void *self) {
    return engine_start(ENGINE_POST(((Fill *)self)->container), NEXT(self), "/containers/create");
}

static Op *upload(void *self) {
    Fill *fill = self;
    fill->id = xstrdup(jstr(fill->sequence.last, "Id"));
    EngineCall call = {
        .http = {.method = "PUT", .body = &fill->archive, .content_type = "application/x-tar"}};
    return engine_start(&call, NEXT_ANYWAY(self), "/containers/%s/archive?path=" DATA_DIR, fill->id);
}

static Op *remove_container(void *self) {
    Fill *fill = self;
    fill->fault = MOVE(fill->sequence.failure);
    if (fill->fault)
        fill->fault->kind = ERR_FAILED;
    return engine_start(ENGINE_DELETE, NEXT(self), "/containers/%s", fill->id);
}

static Op *finish(void *self) {
    return sequence_end(self, MOVE(((Fill *)self)->fault), NULL);
}

/* One upload for all: each costs the engine a process and a mount of the root, a fifth of a whole start. */
Op *volumes_fill_start(const Plan *plan, Then then) {
    static Step *const steps[] = {create_container, upload, remove_container, finish, NULL};
    Fill *fill = sequence_new(sizeof *fill, fill_clear, then);
    fill->sequence.doing = xstrdup("fill the agents' volumes");
    fill->container = volumes_staging_container(IDENTITY_OF(plan), NULL, docker_plan(plan)->own_image);
    AUTO(json_t) staged = json_object();
    Walk walk = {.plan = plan,
                 .container = fill->container,
                 .visit = stage,
                 .tar = tar_begin(&fill->archive),
                 .staged = staged};
    EACH_OF(plan->workloads, workload) {
        walk.workload = workload;
        if (workload->will_start)
            walk_daemon(&walk);
        EACH_OF(workload->tool_hosts, host)
            if (workload->will_start || workload->will_replace_tools)
                walk_tool_host(&walk, host);
    }
    tar_end(walk.tar);
    return sequence_run(fill, steps);
}
