/* The containers of one agent: its daemon's, and its sidecars'. */
#include "lib/spec/spec.h"
#include "swarmctl/runtime/docker/covers.h"
#include "swarmctl/runtime/docker/docker.h"
#include "swarmctl/runtime/docker/volumes.h"
#include "swarmctl/runtime/engine/command.h"
#include "swarmctl/runtime/engine/job.h"
#include "swarmctl/runtime/engine/layout.h"
#include "swarmctl/runtime/engine/names.h"
#include "swarmctl/sandbox/sandbox.h"

enum { PORT_ATTEMPTS = 5 };

/* A container being described. */
typedef struct {
    const json_t *plan, *agent, *shape;
    const char *name, *tool_user;
    json_t *container;
} Draft;

static void add_limits(Draft *draft) {
    const json_t *resources = jget(draft->shape, "resources");
    json_t *memory = jget(resources, "memory_bytes");
    double cpus = MIN(jnum(resources, "cpu"), jnum(jget(jget(draft->plan, "docker"), "facts"), "cpus"));
    container_configure(draft->container, json_pack("{s:O*, s:O*, s:I}", "Memory", memory, "MemorySwap",
                                                    memory, "NanoCpus", (json_int_t)(cpus * 1e9)));
}

/* With an explicit ndots, the engine's resolver does not pass on a name without dots when no container has
 * it. A stopped peer is then unknown at once, and its token goes to no other machine. */
static void join_network(Draft *draft) {
    AUTO(char) network = name_of_network(jstr(draft->plan, "swarm"));
    container_configure(draft->container,
                        json_pack("{s:s, s:[s]}", "NetworkMode", network, "DnsOptions", "ndots:1"));
}

/* `unit` is the shape or one of its sidecars. */
static void draft_begin(Draft *draft, const Job *job, const json_t *unit, const char *role) {
    draft->plan = jget(job->state, "plan");
    draft->name = jstr(job->state, "agent");
    draft->agent = jget(jget(draft->plan, "agents"), draft->name);
    draft->shape = jget(draft->agent, "shape");
    draft->tool_user = jstr(jget(jget(draft->plan, "docker"), "facts"), "tool_user");
    const json_t *root = jget(unit, "root");
    draft->container = container_new(draft->plan, draft->name, role, jstr(root, "image"), ROOT_USER);
    container_configure(draft->container, json_pack("{s:[s, s]}", "CapAdd", "SETUID", "SETGID"));
    if (jbool(root, "program_volume"))
        container_add_volume(
            draft->container,
            &(Volume){.target = PROGRAM_DIR, .part = jstr(draft->shape, "agentd"), .read_only = true});
    AUTO(json_t) host_paths = jbool(root, "host") ? sandbox_host_paths() : NULL;
    EACH_ITEM(host_paths, path)
        container_add_bind(draft->container, jstr(path, "source"), jstr(path, "target"), true);
    join_network(draft);
    add_limits(draft);
}

static Error *add_tools(Draft *draft, const char *name, const json_t *tools) {
    json_t *container = draft->container;
    EACH_ITEM(jget(tools, "mounts"), mount)
        container_add_bind(container, jstr(mount, "source"), jstr(mount, "target"),
                           jbool(mount, "read_only"));
    container_configure(container, json_pack("{s:i}", "PidsLimit", PROCESS_LIMIT));
    return covers_mount(container, name, tools);
}

static Op *start_sidecar(const Job *job, const char *id, const json_t *sidecar, Then then) {
    Draft draft = {0};
    draft_begin(&draft, job, sidecar, ROLE_SIDECAR);
    AUTO(json_t) container = draft.container;
    AUTO(char) name = name_of_part(jstr(draft.plan, "swarm"), draft.name, id);
    volumes_mount(container, draft.plan, draft.name, id);
    container_add_arguments(container, command_of_sidecar(sidecar, draft.tool_user));
    Error *err = add_tools(&draft, name, jget(sidecar, "tools"));
    return err ? op_return(err, NULL, then) : container_launch_start(name, container, then);
}

static const json_t *shape_of(const Job *job) {
    return jget(jget(jget(jget(job->state, "plan"), "agents"), jstr(job->state, "agent")), "shape");
}

static Op *start_sidecars(Job *job) {
    Op *all = op_all(false, NEXT(job));
    EACH_MEMBER(jget(shape_of(job), "sidecars"), id, sidecar)
        start_sidecar(job, id, sidecar, op_all_slot(all));
    return all;
}

static void add_addresses(Draft *draft, int port) {
    json_t *container = draft->container;
    AUTO(char) alias = name_in_dns(draft->name);
    json_object_set_new(container, "NetworkingConfig",
                        json_pack("{s:{s:{s:[s, s]}}}", "EndpointsConfig",
                                  jstr(container_host(container), "NetworkMode"), "Aliases", draft->name,
                                  alias));
    AUTO(json_t) variables = command_peer_variables(jget(draft->agent, "spec"));
    json_array_extend(jget(container, "Env"), variables);
    if (!port)
        return;
    AUTO(char) inner = xformat("%d/tcp", AGENT_PORT);
    json_object_set_new(container, "ExposedPorts", json_pack("{s:{}}", inner));
    container_configure(container, json_pack("{s:{s:[{s:s, s:o}]}}", "PortBindings", inner, "HostIp",
                                             jstr_or(draft->shape, "host", "127.0.0.1"), "HostPort",
                                             json_textf("%d", port)));
}

/* The port is always named to the engine, which would choose another at each restart. */
static Op *choose_port(Job *job) {
    const json_t *plan = jget(job->state, "plan");
    if (!jstr_is(plan, "entry", jstr(job->state, "agent")))
        return NULL;
    int port = (int)jint(plan, "port");
    if (port && jget(job->state, "port"))
        port = (int)jint(job->state, "port") + 1;
    AUTO_FD fd = -1;
    Error *err = runtime_listen(jstr(plan, "host"), &port, !jbool(plan, "port_is_chosen"), &fd);
    job_set(job, "port", json_integer(port));
    return err ? job_end(job, err, NULL) : NULL;
}

static Op *start_daemon(Job *job) {
    Draft draft = {0};
    draft_begin(&draft, job, shape_of(job), ROLE_AGENT);
    AUTO(json_t) container = draft.container;
    json_object_set(jget(container, "Labels"), LABEL_SHAPE, jget(draft.agent, "shape_hash"));
    json_array_append_new(jget(container, "Env"), json_text(DAEMON_TMP_VARIABLE));
    volumes_mount(container, draft.plan, draft.name, NULL);
    add_addresses(&draft, (int)jint(job->state, "port"));
    container_add_arguments(container, command_of_daemon(draft.shape, SPEC_PATH, draft.tool_user));
    if (jget(draft.shape, "record"))
        container_add_bind(container, jstr(draft.shape, "record"), RECORD_PATH, false);
    AUTO(char) name = name_of_agent(jstr(draft.plan, "swarm"), draft.name);
    Error *err = jget(draft.shape, "tools") ? add_tools(&draft, name, jget(draft.shape, "tools")) : NULL;
    return err ? job_end(job, err, NULL) : container_launch_start(name, container, NEXT_ANYWAY(job));
}

/* Another swarm may have taken the port since it was chosen. */
static Op *give_url_or_retry(Job *job) {
    int port = (int)jint(job->state, "port");
    int64_t attempts = jint(job->state, "attempts") + 1;
    const char *fault = job->failure ? job->failure->message : "";
    const json_t *plan = jget(job->state, "plan");
    if (strstr(fault, "port is already allocated") || strstr(fault, "address already in use")) {
        job_set(job, "attempts", json_integer(attempts));
        if (attempts < PORT_ATTEMPTS && !(jbool(plan, "port_is_chosen") && jint(plan, "port")))
            return job_repeat(job, op_return(NULL, NULL, NEXT(job)));
        return job_end(job, runtime_port_taken(port), NULL);
    }
    if (job->failure)
        return job_end(job, MOVE(job->failure), NULL);
    return job_end(job, NULL,
                   port ? json_pack("{s:o}", "url", runtime_url(jstr(plan, "host"), port)) : json_object());
}

Op *docker_agent_start(const json_t *plan, const char *agent, Then then) {
    static Step *const steps[] = {start_sidecars, choose_port, start_daemon, give_url_or_retry, NULL};
    return job_start(steps, json_pack("{s:O, s:s}", "plan", plan, "agent", agent), then);
}
