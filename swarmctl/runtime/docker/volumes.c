#include "swarmctl/runtime/docker/volumes.h"

#include "lib/base/file.h"
#include "swarmctl/archive/tar.h"
#include "swarmctl/runtime/docker/docker.h"
#include "swarmctl/runtime/engine/engine.h"
#include "swarmctl/runtime/engine/job.h"
#include "swarmctl/runtime/engine/layout.h"
#include "swarmctl/runtime/engine/names.h"
#include "swarmctl/runtime/storage.h"

typedef struct Walk Walk;

/* Goes over the volumes of one of an agent's containers. */
struct Walk {
    const json_t *plan;
    const char *agent;
    json_t *container;
    /* `owner` is NULL if it may stay root's. */
    void (*visit)(Walk *walk, Volume volume, const char *owner);
    /* When staging: the upload, and the set of the volumes in it. */
    Tar *tar;
    json_t *staged;
};

static const json_t *planned(const Walk *walk) {
    return jget(jget(walk->plan, "agents"), walk->agent);
}

static void visit_own(Walk *walk, Volume volume, const char *owner) {
    volume.agent = walk->agent;
    walk->visit(walk, volume, owner);
}

/* A sidecar shares the agent's private workspace if it names the same place. */
static void walk_tools(Walk *walk, const json_t *tools, const char *prefix) {
    const char *user = jstr(jget(jget(walk->plan, "docker"), "facts"), "tool_user");
    const json_t *workspace = jget(tools, "workspace");
    bool is_agents = json_equal(workspace, jget(jget(jget(planned(walk), "shape"), "tools"), "workspace"));
    AUTO(char) home = xformat("%s" PART_HOME, prefix);
    AUTO(char) tmp = xformat("%stmp", prefix);
    AUTO(char) work = xformat("%s" PART_WORKSPACE, is_agents ? "" : prefix);
    visit_own(walk, (Volume){.target = jstr(tools, "home"), .part = home, .stored = true}, user);
    /* Not a tmpfs, so that a run which resumes after a crash finds its files. */
    visit_own(walk, (Volume){.target = "/tmp", .part = tmp}, user);
    if (!jget(workspace, "source"))
        visit_own(walk, (Volume){.target = jstr(workspace, "target"), .part = work, .stored = true}, user);
}

static void walk_sidecar(Walk *walk, const char *id) {
    AUTO(char) prefix = xformat("%s-", id);
    AUTO(char) socket = xformat(PART_SOCKET, id);
    visit_own(walk, (Volume){.target = SOCKET_DIR, .part = socket}, NULL);
    walk_tools(walk, jget(jget(jget(jget(planned(walk), "shape"), "sidecars"), id), "tools"), prefix);
}

static void walk_daemon(Walk *walk) {
    const json_t *shape = jget(planned(walk), "shape");
    visit_own(walk, (Volume){.target = PRIVATE_DIR, .part = "private"}, DAEMON_USER);
    visit_own(walk, (Volume){.target = STATE_DIR, .part = PART_JOURNAL, .stored = true}, DAEMON_USER);
    walk->visit(walk, (Volume){.target = LOOPBACK_DIR, .part = PART_LOOPBACK}, DAEMON_USER);
    EACH_MEMBER(jget(shape, "sidecars"), id, sidecar) {
        AUTO(char) target = xformat(SIDECAR_DIR, id);
        AUTO(char) socket = xformat(PART_SOCKET, id);
        visit_own(walk, (Volume){.target = target, .part = socket, .read_only = true}, NULL);
    }
    if (jget(shape, "tools"))
        walk_tools(walk, jget(shape, "tools"), "");
}

static void mount(Walk *walk, Volume volume, const char *owner) {
    container_add_volume(walk->container, &volume);
}

void volumes_mount(json_t *container, const json_t *plan, const char *agent, const char *sidecar) {
    Walk walk = {.plan = plan, .agent = agent, .container = container, .visit = mount};
    if (sidecar)
        walk_sidecar(&walk, sidecar);
    else
        walk_daemon(&walk);
}

json_t *volumes_holder_new(const json_t *plan, const char *agent, const char *image) {
    json_t *holder = container_new(plan, agent, ROLE_HOLDER, image, DAEMON_USER);
    container_configure(holder, json_pack("{s:b}", "ReadonlyRootfs", false)); /* or it takes no upload */
    return holder;
}

static void stage(Walk *walk, Volume volume, const char *owner) {
    AUTO(char) name = name_of_part(jstr(walk->plan, "swarm"), volume.agent, volume.part);
    if (!owner || jget(walk->staged, name))
        return;
    jset(walk->staged, name, json_true());
    tar_add_folder(walk->tar, name, text_is(volume.target, "/tmp") ? 01777 : 0700, owner);
    if (text_is(volume.target, PRIVATE_DIR)) {
        AUTO(char) path = path_join(name, SPEC_NAME);
        AUTO_BUF spec = {0};
        buf_json(&spec, jget(planned(walk), "spec"));
        tar_add_file(walk->tar, path, 0600, owner, &spec);
    }
    AUTO(char) target = path_join(DATA_DIR, name);
    volume.target = target;
    container_add_volume(walk->container, &volume);
}

static Op *create_holder(Job *job) {
    return engine_start(ENGINE_POST(jget(job->state, "holder")), NEXT(job), "/containers/create");
}

static Op *upload(Job *job) {
    const json_t *archive = jget(job->state, "archive");
    job_set(job, "id", json_incref(jget(job->last, "Id")));
    Buf body = {0};
    buf_add(&body, json_string_value(archive), json_string_length(archive));
    EngineCall call = {.http = {.method = "PUT", .body = &body, .content_type = "application/x-tar"}};
    return engine_start(&call, NEXT_ANYWAY(job), "/containers/%s/archive?path=" DATA_DIR,
                        jstr(job->state, "id"));
}

static Op *remove_holder(Job *job) {
    if (job->failure)
        job_set(job, "error", error_to_json(job->failure));
    return engine_start(ENGINE_DELETE, NEXT(job), "/containers/%s", jstr(job->state, "id"));
}

static Op *give_outcome(Job *job) {
    const json_t *error = jget(job->state, "error");
    return job_end(job, error ? error_from_json(ERR_FAILED, error) : NULL, NULL);
}

/* One upload for all: each costs the engine a process and a mount of the root, a fifth of a whole start. */
Op *volumes_fill_start(const json_t *plan, const json_t *agents, Then then) {
    static Step *const steps[] = {create_holder, upload, remove_holder, give_outcome, NULL};
    AUTO_BUF archive = {0};
    AUTO(json_t) staged = json_object();
    Walk walk = {.plan = plan,
                 .container = volumes_holder_new(plan, NULL, jstr(jget(plan, "docker"), "image")),
                 .visit = stage,
                 .tar = tar_begin(&archive),
                 .staged = staged};
    EACH_MEMBER(agents, name, unused) {
        walk.agent = name;
        walk_daemon(&walk);
        EACH_MEMBER(jget(jget(planned(&walk), "shape"), "sidecars"), id, sidecar)
            walk_sidecar(&walk, id);
    }
    tar_end(walk.tar);
    return job_start(steps,
                     json_pack("{s:o, s:o, s:s}", "holder", walk.container, "archive",
                               json_stringn_nocheck(archive.data, archive.length), "doing",
                               "fill the agents' volumes"),
                     then);
}
