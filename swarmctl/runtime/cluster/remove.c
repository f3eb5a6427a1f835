/* Restarting and removing. All is found by label, so neither the agentfile nor the pool is needed. */
#include "swarmctl/runtime/cluster/cluster.h"
#include "swarmctl/runtime/cluster/service.h"
#include "swarmctl/runtime/engine/engine.h"
#include "swarmctl/runtime/engine/names.h"

enum { RETRY_MS = 100, LINGER_MS = 10000 };

/* What labels_filter() is to match. */
typedef struct {
    const char *swarm, *agent, *role;
} Scope;

/* The state of every sequence in this file. One that starts another hands down its scope. */
typedef struct {
    Sequence sequence;
    Scope scope;
    bool volumes;
    json_t *subject;   /* as listed: the services that were deleted, a node record, or a service to restart */
    char *id;          /* of the service that erases, or of the service task that a restart replaces */
    char *fault;       /* why erasing failed */
    uint64_t until_ms; /* when waiting ends */
} Work;

static void work_clear(void *self) {
    Work *work = self;
    json_decref(work->subject);
    free(work->id);
    free(work->fault);
}

static Work *work_new(Scope scope, const json_t *subject, Then then) {
    Work *work = sequence_new(sizeof *work, work_clear, then);
    work->scope = scope;
    work->subject = json_share(subject);
    return work;
}

static Op *list(Work *work, const char *kind) {
    return cluster_list_start(kind, work->scope.swarm, work->scope.agent, work->scope.role, NEXT(work));
}

static Op *delete_listed(Work *work, const char *kind) {
    Op *all = op_all(false, NEXT(work));
    EACH_ITEM(work->sequence.last, item)
        engine_start(ENGINE_DELETE, op_all_slot(all), "/%s/%s", kind, jstr(item, "ID"));
    return all;
}

static Op *list_services(void *self) {
    return list(self, "services");
}

static Op *delete_services(void *self) {
    Work *work = self;
    work->subject = json_incref(work->sequence.last);
    return delete_listed(self, "services");
}

static Op *list_all_service_tasks(void *self) {
    return engine_start(ENGINE_GET, NEXT(self), "/tasks");
}

/* Service tasks on a node that is cut off stay until it returns, and the journal's lock keeps a successor out
 * till then. */
static Op *wait_while_any_runs(void *self) {
    Work *work = self;
    bool runs = false;
    EACH_ITEM(work->sequence.last, task)
        EACH_ITEM(work->subject, service)
            runs |= jstr_is(task, "ServiceID", jstr(service, "ID")) &&
                    jstr_is(jget(task, "Status"), "State", "running");
    bool has_time = clock_monotonic_ms() < work->until_ms;
    return runs && has_time ? sequence_repeat(self, op_sleep(RETRY_MS, NEXT(self))) : NULL;
}

static Op *await_service_tasks_gone(void *self) {
    static Step *const steps[] = {list_all_service_tasks, wait_while_any_runs, NULL};
    const Work *parent = self;
    Work *work = work_new(parent->scope, parent->subject, NEXT(self));
    work->until_ms = clock_monotonic_ms() + LINGER_MS;
    return sequence_run(work, steps);
}

static Op *list_secrets(void *self) {
    return list(self, "secrets");
}

static Op *delete_secrets(void *self) {
    return delete_listed(self, "secrets");
}

static Op *remove_start(const char *swarm, const char *agent, const char *role, Then then) {
    static Step *const steps[] = {list_services, delete_services, await_service_tasks_gone,
                                  list_secrets,  delete_secrets,  NULL};
    return sequence_run(work_new((Scope){swarm, agent, role}, NULL, then), steps);
}

Op *cluster_remove_start(const char *swarm, const char *agent, Then then) {
    return remove_start(swarm, agent, NULL, then);
}

Op *cluster_remove_tools_start(const char *swarm, const char *agent, Then then) {
    Op *all = op_all(false, then);
    remove_start(swarm, agent, ROLE_TOOLS, op_all_slot(all));
    remove_start(swarm, agent, ROLE_SIDECAR, op_all_slot(all));
    return all;
}

Op *cluster_remove_helpers_start(const char *swarm, Then then) {
    return remove_start(swarm, NULL, ROLE_HELPER, then);
}

static Op *create_eraser(void *self) {
    Work *work = self;
    AUTO(json_t) service = service_to_erase(work->subject);
    return cluster_service_start(service, NEXT(self));
}

static Op *await_eraser(void *self) {
    Work *work = self;
    work->id = xstrdup(jstr(work->sequence.last, "ID"));
    return service_task_await_end_start(work->id, NEXT_ANYWAY(self));
}

static Op *delete_eraser(void *self) {
    Work *work = self;
    const json_t *status = jget(work->sequence.last, "Status");
    if (!jstr_is(status, "State", "complete"))
        work->fault = xstrdup(work->sequence.failure ? work->sequence.failure->message
                                                     : jstr_or(status, "Err", "it failed"));
    return engine_start(ENGINE_DELETE, NEXT(self), "/services/%s", work->id);
}

static Op *delete_node_record(void *self) {
    Work *work = self;
    const json_t *record = work->subject;
    if (work->fault)
        return sequence_end(
            self,
            error_remedy(error_new(ERR_FAILED, "erase the volumes of %s: %s",
                                   spec_label(record, LABEL_AGENT) ?: "the front door", work->fault),
                         "try again when its node is back; if that is gone for good: docker config rm %s",
                         jstr(jget(record, "Spec"), "Name")),
            NULL);
    return engine_start(ENGINE_DELETE, NEXT(self), "/configs/%s", jstr(record, "ID"));
}

static Op *report_erasure(void *self) {
    const char *fault = ((Work *)self)->fault;
    return sequence_end(self, fault ? error_new(ERR_FAILED, "%s", fault) : NULL, NULL);
}

Op *cluster_erase_start(const json_t *record, Then then) {
    static Step *const steps[] = {create_eraser, await_eraser, delete_eraser, report_erasure, NULL};
    return sequence_run(work_new((Scope){0}, record, then), steps);
}

static Op *remove_agents(void *self) {
    Work *work = self;
    return cluster_remove_start(work->scope.swarm, NULL, NEXT(self));
}

static Op *remove_networks(void *self) {
    return overlays_remove_start(((Work *)self)->scope.swarm, NEXT(self));
}

static Op *list_node_records(void *self) {
    Work *work = self;
    return work->volumes ? list(self, "configs") : sequence_end(self, NULL, NULL);
}

static Op *erase_node_records(void *self) {
    Work *work = self;
    static Step *const steps[] = {create_eraser, await_eraser, delete_eraser, delete_node_record, NULL};
    Op *all = op_all(false, NEXT(self));
    EACH_ITEM(work->sequence.last, record)
        sequence_run(work_new(work->scope, record, op_all_slot(all)), steps);
    return all;
}

static Op *ask_nodes(void *self) {
    return cluster_nodes_start(NEXT_ANYWAY(self));
}

static Op *stop_if_no_manager(void *self) {
    Work *work = self;
    if (!work->sequence.failure)
        return NULL;
    return sequence_end(
        self, text_is(work->sequence.failure->code, "no_manager") ? NULL : MOVE(work->sequence.failure),
        NULL);
}

Op *cluster_down_start(const char *swarm, bool volumes, Then then) {
    static Step *const steps[] = {ask_nodes,         stop_if_no_manager, remove_agents, remove_networks,
                                  list_node_records, erase_node_records, NULL};
    Work *work = work_new((Scope){.swarm = swarm}, NULL, then);
    work->volumes = volumes;
    return sequence_run(work, steps);
}

static Op *list_service_tasks(void *self) {
    Work *work = self;
    return service_tasks_start(jstr(work->subject, "ID"), NEXT(self));
}

static Op *force_update(void *self) {
    Work *work = self;
    const json_t *service = work->subject;
    json_t *spec = jget(service, "Spec"), *task = jget(spec, "TaskTemplate");
    work->id = xstrdup(jstr(service_task_latest(work->sequence.last, jstr(service, "ID")), "ID"));
    jset(task, "ForceUpdate", json_integer(jint(task, "ForceUpdate") + 1));
    return engine_start(ENGINE_POST(spec), NEXT(self), "/services/%s/update?version=%lld",
                        jstr(service, "ID"), (long long)jint(jget(service, "Version"), "Index"));
}

static Op *await_new_service_task(void *self) {
    Work *work = self;
    return service_task_await_start(jstr(work->subject, "ID"), work->id, NEXT(self));
}

static Op *restart_services(void *self) {
    Work *work = self;
    static Step *const steps[] = {list_service_tasks, force_update, await_new_service_task, NULL};
    if (!json_array_size(work->sequence.last))
        return sequence_end(
            self,
            error_remedy(error_new(ERR_NOT_FOUND, "%s has no service", work->scope.agent), "swarmctl up"),
            NULL);
    Op *all = op_all(false, NEXT(self));
    EACH_ITEM(work->sequence.last, service)
        sequence_run(work_new(work->scope, service, op_all_slot(all)), steps);
    return all;
}

Op *cluster_restart_start(const char *swarm, const char *agent, Then then) {
    static Step *const steps[] = {list_services, restart_services, NULL};
    return sequence_run(work_new((Scope){.swarm = swarm, .agent = agent}, NULL, then), steps);
}
