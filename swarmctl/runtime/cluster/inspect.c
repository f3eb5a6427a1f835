/* What exists, according to the manager. */
#include "swarmctl/runtime/cluster/cluster.h"
#include "swarmctl/runtime/engine/engine.h"
#include "swarmctl/runtime/engine/layout.h"
#include "swarmctl/runtime/engine/log_frames.h"
#include "swarmctl/runtime/engine/names.h"

typedef struct {
    Sequence sequence;
    const char *swarm; /* NULL for all */
    json_t *nodes, *services, *records;
    LiveSwarms *swarms;
    LiveSwarm *live;
    const Plan *plan; /* to check, or NULL */
} Inspection;

static void inspection_clear(void *self) {
    Inspection *inspection = self;
    json_decref(inspection->nodes);
    json_decref(inspection->services);
    json_decref(inspection->records);
}

static Op *ask_nodes(void *self) {
    return cluster_nodes_start(NEXT_ANYWAY(self));
}

/* An engine that is no manager has no swarms here; `up` says why when it prepares. */
static Op *list_objects(void *self) {
    Inspection *inspection = self;
    if (inspection->sequence.failure)
        return text_is(inspection->sequence.failure->code, "no_manager")
                   ? NULL
                   : sequence_end(self, MOVE(inspection->sequence.failure), NULL);
    inspection->nodes = MOVE(inspection->sequence.last);
    Op *all = op_all(false, NEXT(self));
    cluster_list_start("services", inspection->swarm, NULL, NULL, op_all_slot(all));
    cluster_list_start("configs", inspection->swarm, NULL, NULL, op_all_slot(all));
    return all;
}

static Op *keep_objects(void *self) {
    Inspection *inspection = self;
    inspection->services = json_incref(json_array_get(inspection->sequence.last, 0));
    inspection->records = json_incref(json_array_get(inspection->sequence.last, 1));
    return NULL;
}

static void add_swarms(LiveSwarms *swarms, const Inspection *inspection) {
    EACH_ITEM(inspection->services, service) {
        Identity identity = identity_in_labels(jget(service, "Spec"));
        LiveSwarm *live = live_swarms_add(swarms, identity);
        if (text_is(spec_label(service, LABEL_ROLE), ROLE_HELPER))
            continue;
        live_identify(live, identity);
        live->running = true;
    }
    EACH_ITEM(inspection->records, record)
        live_swarms_add(swarms, identity_in_labels(jget(record, "Spec")));
}

static Op *list_swarms(void *self) {
    Inspection *inspection = self;
    add_swarms(inspection->swarms, inspection);
    return NULL;
}

Op *cluster_swarms_start(LiveSwarms *swarms, Then then) {
    static Step *const steps[] = {ask_nodes, list_objects, keep_objects, list_swarms, NULL};
    Inspection *inspection = sequence_new(sizeof *inspection, inspection_clear, then);
    inspection->swarms = swarms;
    return sequence_run(inspection, steps);
}

static Op *list_service_tasks(void *self) {
    Inspection *inspection = self;
    Op *all = op_all(true, NEXT(self));
    EACH_ITEM(inspection->services, service)
        service_tasks_start(jstr(service, "ID"), op_all_slot(all));
    return all;
}

static const json_t *node_of(const Inspection *inspection, const json_t *task) {
    EACH_ITEM(inspection->nodes, node)
        if (jstr_is(node, "ID", jstr(task, "NodeID")))
            return node;
    return NULL;
}

static bool task_runs(const json_t *task) {
    return jstr_is(jget(task, "Status"), "State", "running") && jstr_is(task, "DesiredState", "running");
}

/* `tasks` has a list for each of the swarm's services. */
static void read_tool_hosts(const Inspection *inspection, const json_t *daemon, const json_t *tasks,
                            LiveAgent *agent) {
    size_t wanted = 0, well = 0;
    EACH_ITEM(jget(jget(jget(jget(daemon, "Spec"), "TaskTemplate"), "ContainerSpec"), "Mounts"), mount)
        wanted += text_after(jstr_or(mount, "Target", ""), TOOL_HOST_DIR_PREFIX) != NULL;
    EACH_ITEM(inspection->services, service) {
        if (!role_runs_tools(spec_label(service, LABEL_ROLE)) ||
            !text_is(spec_label(service, LABEL_AGENT), agent->name))
            continue;
        const json_t *task = service_task_latest(json_array_get(tasks, service_index), jstr(service, "ID"));
        if (!task_runs(task))
            agent->tools_exit_status = jint(jget(jget(task, "Status"), "ContainerStatus"), "ExitCode");
        if (!agent->tools_hash)
            agent->tools_hash = xstrdup(spec_label(service, LABEL_SHAPE));
        well += text_is(agent->tools_hash, spec_label(service, LABEL_SHAPE));
    }
    if (well != wanted)
        free(MOVE(agent->tools_hash));
}

static void add_agent(const Inspection *inspection, const json_t *service, const json_t *tasks) {
    LiveSwarm *live = inspection->live;
    const json_t *task = service_task_latest(tasks, jstr(service, "ID")), *node = node_of(inspection, task);
    const json_t *status = jget(task, "Status"), *container = jget(status, "ContainerStatus");
    bool running = task_runs(task);
    LiveAgent *agent = live_add_agent(live, spec_label(service, LABEL_AGENT));
    agent->state = running ? AGENT_RUNNING : AGENT_RESTARTING;
    agent->pid = running ? jint(container, "PID") : 0;
    agent->container = xstrdup(jstr(jget(service, "Spec"), "Name"));
    agent->node = xstrdup(jstr(jget(node, "Description"), "Hostname"));
    agent->shape_hash = xstrdup(spec_label(service, LABEL_SHAPE));
    read_tool_hosts(inspection, service, inspection->sequence.last, agent);
    agent->started_ms = engine_time_ns(jstr_or(status, "Timestamp", "")) / 1000000;
    agent->restarts = (int64_t)MAX(json_array_size(tasks), 1) - 1;
    if (!running)
        agent->exit_status = jint(container, "ExitCode");
    const json_t *ports = jget(jget(jget(service, "Spec"), "EndpointSpec"), "Ports");
    agent->is_entry = json_array_size(ports);
    EACH_ITEM(node ? ports : NULL, port) {
        free(live->url);
        live->url = xformat("https://%s:%lld", node_address(node), (long long)jint(port, "PublishedPort"));
    }
}

static Op *fill_live_swarm(void *self) {
    Inspection *inspection = self;
    AUTO_LIVE_SWARMS found = {0};
    add_swarms(&found, inspection);
    if (found.count)
        live_identify(inspection->live, IDENTITY_OF(found.items));
    inspection->live->network = name_of_network(inspection->swarm);
    EACH_ITEM(inspection->services, service)
        if (text_is(spec_label(service, LABEL_ROLE), ROLE_AGENT))
            add_agent(inspection, service, json_array_get(inspection->sequence.last, service_index));
    return NULL;
}

Op *cluster_inspect_start(const char *swarm, bool measure, LiveSwarm *live, Then then) {
    static Step *const steps[] = {ask_nodes,          list_objects,    keep_objects,
                                  list_service_tasks, fill_live_swarm, NULL};
    Inspection *inspection = sequence_new(sizeof *inspection, inspection_clear, then);
    inspection->swarm = swarm;
    inspection->live = live;
    return sequence_run(inspection, steps);
}

static Op *give_checks(void *self) {
    Inspection *inspection = self;
    size_t ready = 0, count = json_array_size(inspection->sequence.last);
    EACH_ITEM(inspection->sequence.last, node)
        ready += jstr_is(jget(node, "Status"), "State", "ready");
    AUTO(char) detail = xformat("a Swarm mode manager, with %zu of %zu nodes ready", ready, count);
    json_t *checks = json_pack("[o]", runtime_check("engine", inspection->sequence.failure, detail));
    AUTO(Error) unfit = inspection->plan ? cluster_check_plan(inspection->plan, count) : NULL;
    if (inspection->plan)
        json_array_append_new(checks, runtime_check("cluster", unfit, "every agent can run on any node"));
    return sequence_end(self, NULL, checks);
}

Op *cluster_check_start(const Plan *plan, Then then) {
    static Step *const steps[] = {ask_nodes, give_checks, NULL};
    Inspection *inspection = sequence_new(sizeof *inspection, NULL, then);
    inspection->plan = plan;
    return sequence_run(inspection, steps);
}
