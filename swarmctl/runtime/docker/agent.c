/* The containers of one agent: its daemon's, and its sidecars'. */
#include "lib/spec/spec.h"
#include "swarmctl/runtime/docker/covers.h"
#include "swarmctl/runtime/docker/docker.h"
#include "swarmctl/runtime/docker/volumes.h"
#include "swarmctl/runtime/engine/command.h"
#include "swarmctl/runtime/engine/layout.h"
#include "swarmctl/runtime/engine/names.h"
#include "swarmctl/sandbox/sandbox.h"

enum { PORT_ATTEMPTS = 5 };

typedef struct {
    Sequence sequence;
    Plan *plan;
    const Workload *workload;
    int port; /* to publish, for the entry agent */
    int attempts;
} Start;

static void add_limits(const Start *start, json_t *container) {
    json_int_t memory = start->workload->memory_bytes;
    double cpus = MIN(start->workload->cpus, (double)docker_plan(start->plan)->facts.cpus);
    container_configure(container, json_pack("{s:I, s:I, s:I}", "Memory", memory, "MemorySwap", memory,
                                             "NanoCpus", (json_int_t)(cpus * 1e9)));
}

/* With an explicit ndots, the engine's resolver does not pass on a name without dots when no container has
 * it. A stopped peer is then unknown at once, and its token goes to no other machine. */
static void join_network(const Start *start, json_t *container) {
    AUTO(char) network = name_of_network(start->plan->swarm);
    container_configure(container,
                        json_pack("{s:s, s:[s]}", "NetworkMode", network, "DnsOptions", "ndots:1"));
}

static json_t *container_of(const Start *start, const Component *component) {
    const Root *root = component->root;
    json_t *container = container_new(IDENTITY_OF(start->plan), start->workload->name,
                                      component->id ? ROLE_SIDECAR : ROLE_AGENT, root->image.name, ROOT_USER);
    container_configure(container, json_pack("{s:[s, s]}", "CapAdd", "SETUID", "SETGID"));
    if (root->mounts_agentd)
        container_add_volume(
            container, &(Volume){.target = PROGRAM_DIR, .part = start->workload->agentd, .read_only = true});
    AUTO_MOUNTS host_paths = root->mounts_host ? sandbox_host_paths() : (Mounts){0};
    EACH_OF(host_paths, path)
        container_add_bind(container, path->source, path->target, true);
    join_network(start, container);
    add_limits(start, container);
    volumes_mount(container, start->plan, start->workload, component);
    return container;
}

static Error *add_tools(json_t *container, const char *name, const Tools *tools) {
    EACH_OF(tools->mounts, mount)
        container_add_bind(container, mount->source, mount->target, mount->read_only);
    container_configure(container, json_pack("{s:i}", "PidsLimit", PROCESS_LIMIT));
    return covers_mount(container, name, tools);
}

static Op *start_sidecar(const Start *start, const Component *sidecar, Then then) {
    AUTO(json_t) container = container_of(start, sidecar);
    AUTO(char) name = name_of_part(start->plan->swarm, start->workload->name, sidecar->id);
    container_add_arguments(container,
                            command_of_sidecar(sidecar, docker_plan(start->plan)->facts.tool_user));
    Error *err = add_tools(container, name, sidecar->tools);
    return err ? op_return(err, NULL, then) : container_launch_start(name, container, then);
}

static Op *start_sidecars(void *self) {
    Start *start = self;
    Op *all = op_all(false, NEXT(self));
    EACH_OF(start->workload->sidecars, sidecar)
        start_sidecar(start, sidecar, op_all_slot(all));
    return all;
}

static void add_addresses(const Start *start, json_t *container) {
    const Workload *workload = start->workload;
    AUTO(char) alias = name_in_dns(workload->name);
    jset(container, "NetworkingConfig",
         json_pack("{s:{s:{s:[s, s]}}}", "EndpointsConfig", jstr(container_host(container), "NetworkMode"),
                   "Aliases", workload->name, alias));
    AUTO(json_t) variables = command_peer_variables(workload->spec);
    json_array_extend(jget(container, "Env"), variables);
    if (!start->port)
        return;
    AUTO(char) inner = xformat("%d/tcp", AGENT_PORT);
    jset(container, "ExposedPorts", json_pack("{s:{}}", inner));
    container_configure(container,
                        json_pack("{s:{s:[{s:s, s:o}]}}", "PortBindings", inner, "HostIp",
                                  workload->host ?: "127.0.0.1", "HostPort", json_textf("%d", start->port)));
}

/* The port is always named to the engine, which would choose another at each restart. */
static Op *choose_port(void *self) {
    Start *start = self;
    const Plan *plan = start->plan;
    if (!start->workload->is_entry)
        return NULL;
    start->port = plan->port && start->port ? start->port + 1 : plan->port;
    AUTO_FD fd = -1;
    return sequence_check(self, runtime_listen(plan->host, &start->port, !plan->port_is_chosen, &fd));
}

static Op *start_daemon(void *self) {
    Start *start = self;
    const Workload *workload = start->workload;
    AUTO(json_t) container = container_of(start, &workload->daemon);
    jset(jget(container, "Labels"), LABEL_SHAPE, json_text(workload->shape_hash));
    json_array_append_new(jget(container, "Env"), json_text(DAEMON_TMP_VARIABLE));
    add_addresses(start, container);
    container_add_arguments(
        container, command_of_daemon(workload, SPEC_PATH, docker_plan(start->plan)->facts.tool_user));
    if (workload->record)
        container_add_bind(container, workload->record, RECORD_PATH, false);
    AUTO(char) name = name_of_agent(start->plan->swarm, workload->name);
    Error *err = workload->daemon.tools ? add_tools(container, name, workload->daemon.tools) : NULL;
    return sequence_check(self, err) ?: container_launch_start(name, container, NEXT_ANYWAY(self));
}

/* Another swarm may have taken the port since it was chosen. */
static Op *finish_or_retry(void *self) {
    Start *start = self;
    Plan *plan = start->plan;
    const char *fault = start->sequence.failure ? start->sequence.failure->message : "";
    if (strstr(fault, "port is already allocated") || strstr(fault, "address already in use")) {
        if (++start->attempts < PORT_ATTEMPTS && !(plan->port_is_chosen && plan->port))
            return sequence_repeat(self, op_return(NULL, NULL, NEXT(self)));
        return sequence_end(self, runtime_port_taken(start->port), NULL);
    }
    if (!start->sequence.failure && start->port)
        plan->url = runtime_url(plan->host, start->port);
    return sequence_end(self, MOVE(start->sequence.failure), NULL);
}

Op *docker_agent_start(Plan *plan, Workload *workload, Then then) {
    static Step *const steps[] = {start_sidecars, choose_port, start_daemon, finish_or_retry, NULL};
    Start *start = sequence_new(sizeof *start, NULL, then);
    start->plan = plan;
    start->workload = workload;
    return sequence_run(start, steps);
}
