/* Restarting and removing. All is found by label, so neither the agentfile nor the pool is needed. */
#include "swarmctl/runtime/cluster/cluster.h"
#include "swarmctl/runtime/cluster/service.h"
#include "swarmctl/runtime/engine/engine.h"
#include "swarmctl/runtime/engine/names.h"

enum { RETRY_MS = 100, LINGER_MS = 30000 };

static Op *list(Job *job, const char *kind) {
    return cluster_list_start(kind, jstr(job->state, "swarm"), jstr(job->state, "agent"),
                              jstr(job->state, "role"), NEXT(job));
}

static Op *delete_listed(Job *job, const char *kind) {
    Op *all = op_all(false, NEXT(job));
    EACH_ITEM(job->last, item)
        engine_start(ENGINE_DELETE, op_all_slot(all), "/%s/%s", kind, jstr(item, "ID"));
    return all;
}

static Op *list_services(Job *job) {
    return list(job, "services");
}

static Op *delete_services(Job *job) {
    job_set(job, "services", json_incref(job->last));
    return delete_listed(job, "services");
}

static Op *list_all_tasks(Job *job) {
    return engine_start(ENGINE_GET, NEXT(job), "/tasks");
}

/* Those on a node that is cut off stay until it returns, and the journal's lock keeps a successor out till
 * then. */
static Op *wait_while_any_runs(Job *job) {
    bool runs = false;
    EACH_ITEM(job->last, task)
        EACH_ITEM(jget(job->state, "services"), service)
            runs |= jstr_is(task, "ServiceID", jstr(service, "ID")) &&
                    jstr_is(jget(task, "Status"), "State", "running");
    bool patient = clock_monotonic_ms() < (uint64_t)jint(job->state, "until");
    return runs && patient ? job_repeat(job, op_sleep(RETRY_MS, NEXT(job))) : NULL;
}

static Op *await_tasks_gone(Job *job) {
    static Step *const steps[] = {list_all_tasks, wait_while_any_runs, NULL};
    job_set(job, "until", json_integer((json_int_t)clock_monotonic_ms() + LINGER_MS / 3));
    return job_start(steps, json_incref(job->state), NEXT(job));
}

static Op *list_secrets(Job *job) {
    return list(job, "secrets");
}

static Op *delete_secrets(Job *job) {
    return delete_listed(job, "secrets");
}

static Op *remove_start(const char *swarm, const char *agent, const char *role, Then then) {
    static Step *const steps[] = {list_services, delete_services, await_tasks_gone,
                                  list_secrets,  delete_secrets,  NULL};
    return job_start(steps, json_pack("{s:s, s:s*, s:s*}", "swarm", swarm, "agent", agent, "role", role),
                     then);
}

Op *cluster_remove_start(const char *swarm, const char *agent, Then then) {
    return remove_start(swarm, agent, NULL, then);
}

Op *cluster_dismiss_start(const char *swarm, Then then) {
    return remove_start(swarm, NULL, ROLE_HELPER, then);
}

static Op *create_eraser(Job *job) {
    AUTO(json_t) service = service_to_erase(jget(job->state, "home"));
    return cluster_service_start(service, NEXT(job));
}

static Op *await_eraser(Job *job) {
    job_set(job, "id", json_incref(jget(job->last, "ID")));
    return task_await_end_start(jstr(job->last, "ID"), NEXT_ANYWAY(job));
}

static Op *delete_eraser(Job *job) {
    const json_t *status = jget(job->last, "Status");
    if (!jstr_is(status, "State", "complete"))
        job_set(job, "fault",
                json_text(job->failure ? job->failure->message : jstr_or(status, "Err", "it failed")));
    return engine_start(ENGINE_DELETE, NEXT(job), "/services/%s", jstr(job->state, "id"));
}

static Op *delete_home(Job *job) {
    const json_t *home = jget(job->state, "home");
    if (jstr(job->state, "fault"))
        return job_end(
            job,
            error_remedy(error_new(ERR_FAILED, "erase the volumes of %s: %s",
                                   spec_label(home, LABEL_AGENT) ?: "the front door",
                                   jstr(job->state, "fault")),
                         "try again when its node is back; if that is gone for good: docker config rm %s",
                         jstr(jget(home, "Spec"), "Name")),
            NULL);
    return engine_start(ENGINE_DELETE, NEXT(job), "/configs/%s", jstr(home, "ID"));
}

static Op *remove_agents(Job *job) {
    return cluster_remove_start(jstr(job->state, "swarm"), NULL, NEXT(job));
}

static Op *inspect_network(Job *job) {
    AUTO(char) name = name_of_network(jstr(job->state, "swarm"));
    return engine_start(ENGINE_FIND, NEXT(job), "/networks/%s", name);
}

static Op *delete_network(Job *job) {
    if (!text_is(label_of(job->last, LABEL_NETWORK), jstr(job->state, "swarm")))
        return job_end(job, NULL, NULL);
    return engine_start(ENGINE_DELETE, NEXT_ANYWAY(job), "/networks/%s", jstr(job->last, "Id"));
}

/* It is refused while tasks linger, and this node's own copy of it goes a moment later. */
static Op *look_again(Job *job) {
    if (clock_monotonic_ms() < (uint64_t)jint(job->state, "until"))
        return job_repeat(job, op_sleep(RETRY_MS, NEXT(job)));
    return job_end(job, error_wrap(MOVE(job->failure), "remove the network"), NULL);
}

static Op *remove_network(Job *job) {
    static Step *const steps[] = {inspect_network, delete_network, look_again, NULL};
    job_set(job, "until", json_integer((json_int_t)clock_monotonic_ms() + LINGER_MS));
    return job_start(steps, json_incref(job->state), NEXT(job));
}

static Op *list_homes(Job *job) {
    return jbool(job->state, "volumes") ? list(job, "configs") : job_end(job, NULL, NULL);
}

static Op *erase_homes(Job *job) {
    static Step *const steps[] = {create_eraser, await_eraser, delete_eraser, delete_home, NULL};
    Op *all = op_all(false, NEXT(job));
    EACH_ITEM(job->last, home)
        job_start(steps, json_pack("{s:O}", "home", home), op_all_slot(all));
    return all;
}

static Op *ask_nodes(Job *job) {
    return cluster_nodes_start(NEXT_ANYWAY(job));
}

static Op *stop_if_no_manager(Job *job) {
    if (!job->failure)
        return NULL;
    return job_end(job, text_is(job->failure->code, "no_manager") ? NULL : MOVE(job->failure), NULL);
}

Op *cluster_down_start(const char *swarm, bool volumes, Then then) {
    static Step *const steps[] = {ask_nodes,  stop_if_no_manager, remove_agents, remove_network,
                                  list_homes, erase_homes,        NULL};
    return job_start(steps, json_pack("{s:s, s:b}", "swarm", swarm, "volumes", volumes), then);
}

static Op *list_tasks(Job *job) {
    return tasks_start(jstr(jget(job->state, "service"), "ID"), NEXT(job));
}

static Op *force_update(Job *job) {
    const json_t *service = jget(job->state, "service");
    json_t *spec = jget(service, "Spec"), *task = jget(spec, "TaskTemplate");
    job_set(job, "old", json_incref(jget(task_latest(job->last, jstr(service, "ID")), "ID")));
    jset(task, "ForceUpdate", json_integer(jint(task, "ForceUpdate") + 1));
    return engine_start(ENGINE_POST(spec), NEXT(job), "/services/%s/update?version=%lld", jstr(service, "ID"),
                        (long long)jint(jget(service, "Version"), "Index"));
}

static Op *await_new_task(Job *job) {
    return task_await_start(jstr(jget(job->state, "service"), "ID"), jstr(job->state, "old"), NEXT(job));
}

static Op *restart_services(Job *job) {
    static Step *const steps[] = {list_tasks, force_update, await_new_task, NULL};
    if (!json_array_size(job->last))
        return job_end(job,
                       error_remedy(error_new(ERR_NOT_FOUND, "%s has no service", jstr(job->state, "agent")),
                                    "swarmctl up"),
                       NULL);
    Op *all = op_all(false, NEXT(job));
    EACH_ITEM(job->last, service)
        job_start(steps, json_pack("{s:O}", "service", service), op_all_slot(all));
    return all;
}

Op *cluster_restart_start(const char *swarm, const char *agent, Then then) {
    static Step *const steps[] = {list_services, restart_services, NULL};
    return job_start(steps, json_pack("{s:s, s:s}", "swarm", swarm, "agent", agent), then);
}
