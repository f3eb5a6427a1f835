/* The containers of one agent: its daemon's, and its tool hosts'. They all start at once. */
#include <sys/stat.h>

#include "lib/spec/spec.h"
#include "swarmctl/runtime/docker/covers.h"
#include "swarmctl/runtime/docker/docker.h"
#include "swarmctl/runtime/docker/network.h"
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

static json_t *container_of(const Start *start, const Component *component, const char *user) {
    const Root *root = component->root;
    json_t *container = container_new(IDENTITY_OF(start->plan), start->workload->name, role_of(component),
                                      root->image.name, user);
    if (root->mounts_agentd)
        container_add_volume(
            container, &(Volume){.target = PROGRAM_DIR, .part = start->workload->agentd, .read_only = true});
    AUTO_MOUNTS host_paths = root->mounts_host ? sandbox_host_paths() : (Mounts){0};
    EACH_OF(host_paths, path)
        container_add_bind(container, path->source, path->target, true);
    add_limits(start, container);
    volumes_mount(container, start->plan, start->workload, component);
    return container;
}

/* Tools must not reach the links to its covers, so a tool host that has any needs a second uid. */
static Op *start_tool_host(const Start *start, const Component *host, Then then) {
    const Tools *tools = host->tools;
    const char *user = docker_plan(start->plan)->facts.tool_user;
    AUTO(json_t) container = container_of(start, host, tools->links ? ROOT_USER : user);
    if (tools->links)
        container_configure(container, json_pack("{s:[s, s]}", "CapAdd", "SETUID", "SETGID"));
    container_add_arguments(container, command_of_tool_host(host, tools->links ? user : NULL));
    jset(jget(container, "Labels"), LABEL_SHAPE, json_text(start->workload->tools_hash));
    if (tools->is_fenced)
        network_fence(container);
    else
        network_join(container, start->plan->swarm);
    EACH_OF(tools->mounts, mount)
        container_add_bind(container, mount->source, mount->target, mount->read_only);
    container_configure(container, json_pack("{s:i}", "PidsLimit", PROCESS_LIMIT));
    AUTO(char) name = name_of_part(start->plan->swarm, start->workload->name, host->id);
    Error *err = covers_mount(container, name, tools);
    return err ? op_return(err, NULL, then) : container_launch_start(name, container, then);
}

/* Each takes the place of any that has its name. */
Op *docker_tools_start(Plan *plan, Workload *workload, Then then) {
    Op *all = op_all(false, then);
    EACH_OF(workload->tool_hosts, host)
        start_tool_host(&(Start){.plan = plan, .workload = workload}, host, op_all_slot(all));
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
    network_publish_ports(container, workload);
    if (start->port)
        network_publish(container, AGENT_PORT, workload->host ?: "127.0.0.1", start->port);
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

/* The file stays the user's, and the daemon appends to it as a member of their group. */
static Error *add_record(const Start *start, json_t *container) {
    const char *path = start->workload->record;
    if (chown(path, (uid_t)-1, getgid()) < 0 || chmod(path, 0620) < 0)
        return error_errno("let the daemon write to %s", path);
    container_add_bind(container, path, RECORD_PATH, false);
    const char *group = strchr(docker_plan(start->plan)->facts.tool_user, ':') + 1;
    container_configure(container, json_pack("{s:[s]}", "GroupAdd", group));
    return NULL;
}

static Op *start_daemon(void *self) {
    Start *start = self;
    const Workload *workload = start->workload;
    AUTO(json_t) container = container_of(start, &workload->daemon, DAEMON_USER);
    network_join(container, start->plan->swarm);
    jset(jget(container, "Labels"), LABEL_SHAPE, json_text(workload->shape_hash));
    json_array_append_new(jget(container, "Env"), json_text(DAEMON_TMP_VARIABLE));
    add_addresses(start, container);
    container_add_arguments(container, command_of_daemon(workload, SPEC_PATH));
    AUTO(char) name = name_of_agent(start->plan->swarm, workload->name);
    Error *err = workload->record ? add_record(start, container) : NULL;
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
    static Step *const steps[] = {choose_port, start_daemon, finish_or_retry, NULL};
    Op *all = op_all(false, then);
    Start *start = sequence_new(sizeof *start, NULL, op_all_slot(all));
    start->plan = plan;
    start->workload = workload;
    sequence_run(start, steps);
    docker_tools_start(plan, workload, op_all_slot(all));
    return all;
}
