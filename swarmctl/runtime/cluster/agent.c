/* Starting one agent: its secret, then its services. The first of them is placed by the manager, unless the
 * agent has a home; all are then pinned to that node. */
#include <sodium.h>

#include "lib/base/id.h"
#include "lib/spec/spec.h"
#include "swarmctl/runtime/cluster/cluster.h"
#include "swarmctl/runtime/cluster/service.h"
#include "swarmctl/runtime/engine/engine.h"
#include "swarmctl/runtime/engine/names.h"

enum { MAX_SECRET_BYTES = 511999, ANY_PORT_FROM = 20000, ANY_PORT_COUNT = 10000 };

static const json_t *plan_of(const Job *job) {
    return jget(job->state, "plan");
}

static const json_t *planned(const Job *job) {
    return jget(jget(plan_of(job), "agents"), jstr(job->state, "agent"));
}

static Op *look_around(Job *job) {
    Op *all = op_all(true, NEXT(job));
    cluster_list_start("configs", jstr(plan_of(job), "swarm"), jstr(job->state, "agent"), NULL,
                       op_all_slot(all));
    engine_start(ENGINE_GET, op_all_slot(all), "/services");
    return all;
}

/* Always named to the engine, which would choose another for each new task. */
static int choose_port(const json_t *plan, const json_t *services) {
    int port = (int)jint(plan, "port") ?: ANY_PORT_FROM + (int)randombytes_uniform(ANY_PORT_COUNT);
    while (!jbool(plan, "port_is_chosen") && services_publish(services, port))
        port++;
    return port;
}

/* An entry agent with no home has no node yet, and nothing to lose if its start fails. */
Error *cluster_check_port(const json_t *plan, int port) {
    AUTO(json_t) homes = NULL;
    AUTO(json_t) node = NULL;
    Error *err = AWAIT(NULL, cluster_nodes_start(AWAITED))
                     ?: AWAIT(&homes, cluster_list_start("configs", jstr(plan, "swarm"), jstr(plan, "entry"),
                                                         NULL, AWAITED));
    const char *id = spec_label(json_array_get(homes, 0), LABEL_NODE);
    if (err || !id || (err = AWAIT(&node, engine_start(ENGINE_GET, AWAITED, "/nodes/%s", id))))
        return err;
    if (!runtime_port_answers(node_address(node), port))
        return NULL;
    return error_wrap(runtime_port_taken(port), "on %s", jstr_or(jget(node, "Description"), "Hostname", id));
}

static Op *create_secret(Job *job) {
    const json_t *plan = plan_of(job), *home = json_array_get(json_array_get(job->last, 0), 0);
    job_set(job, "home", json_share(home));
    job_set(job, "node", json_text(spec_label(home, LABEL_NODE)));
    if (jstr_is(plan, "entry", jstr(job->state, "agent")))
        job_set(job, "port", json_integer(choose_port(plan, json_array_get(job->last, 1))));
    AUTO(json_t) spec = json_copy(jget(planned(job), "spec"));
    AUTO(char) seal = token_new();
    jset(spec, "seal", json_string(seal));
    AUTO(char) text = json_compact(spec);
    if (strlen(text) > MAX_SECRET_BYTES)
        return job_end(job,
                       error_remedy(error_new(ERR_TOO_LARGE,
                                              "its settings take %s, and an engine's secret holds 500 KiB",
                                              size_text(strlen(text)).text),
                                    "shorten its prompt, script or recording"),
                       NULL);
    return cluster_secret_start(labels_new(plan, jstr(job->state, "agent"), ROLE_PASSING), text, NEXT(job));
}

static Op *create_service(Job *job) {
    json_t *service = jget(job->state, "service");
    if (jstr(job->state, "node"))
        service_pin(service, jstr(job->state, "node"));
    return cluster_service_start(service, NEXT(job));
}

static Op *await_task(Job *job) {
    job_set(job, "id", json_incref(jget(job->last, "ID")));
    return task_await_start(jstr(job->last, "ID"), NULL, NEXT(job));
}

static Op *read_service(Job *job) {
    if (jstr(job->state, "node"))
        return NULL;
    job_set(job, "placed_on", json_incref(jget(job->last, "NodeID")));
    return engine_start(ENGINE_GET, NEXT(job), "/services/%s", jstr(job->state, "id"));
}

/* A constraint that its node already meets does not replace the task. */
static Op *pin_service(Job *job) {
    if (jstr(job->state, "node"))
        return NULL;
    job_set(job, "node", json_incref(jget(job->state, "placed_on")));
    service_pin(jget(job->last, "Spec"), jstr(job->state, "node"));
    return engine_start(ENGINE_POST(jget(job->last, "Spec")), NEXT(job), "/services/%s/update?version=%lld",
                        jstr(job->state, "id"), (long long)jint(jget(job->last, "Version"), "Index"));
}

static Op *take_next_service(Job *job) {
    json_t *waiting = jget(job->state, "waiting");
    if (!json_array_size(waiting))
        return job_end(job, NULL, json_incref(jget(job->state, "node")));
    job_set(job, "service", json_incref(json_array_get(waiting, 0)));
    json_array_remove(waiting, 0);
    return NULL;
}

static Op *go_round(Job *job) {
    return job_repeat(job, op_return(NULL, NULL, NEXT(job)));
}

static Op *start_services(Job *job) {
    static Step *const steps[] = {take_next_service, create_service, await_task, read_service,
                                  pin_service,       go_round,       NULL};
    const char *agent = jstr(job->state, "agent");
    json_t *services = json_array(), *volumes = json_array();
    EACH_MEMBER(jget(jget(planned(job), "shape"), "sidecars"), id, sidecar)
        json_array_append_new(services, service_of_sidecar(plan_of(job), agent, id));
    json_array_append_new(services,
                          service_of_daemon(plan_of(job), agent, job->last, (int)jint(job->state, "port")));
    EACH_ITEM(services, service)
        service_list_volumes(service, volumes);
    job_set(job, "volumes", volumes);
    return job_start(steps, json_pack("{s:o, s:O?}", "waiting", services, "node", jget(job->state, "node")),
                     NEXT(job));
}

static Op *record_home(Job *job) {
    job_set(job, "node", json_incref(job->last));
    return home_record_start(jget(job->state, "home"),
                             labels_new(plan_of(job), jstr(job->state, "agent"), ROLE_STORED),
                             jstr(job->state, "node"), jget(job->state, "volumes"),
                             jstr(jget(planned(job), "shape"), "image"), NEXT(job));
}

static Op *read_node(Job *job) {
    return engine_start(ENGINE_GET, NEXT(job), "/nodes/%s", jstr(job->state, "node"));
}

static Op *give_url(Job *job) {
    return job_end(
        job, NULL,
        json_pack("{s:o}", "url",
                  json_textf("https://%s:%d", node_address(job->last), (int)jint(job->state, "port"))));
}

Op *cluster_agent_start(const json_t *plan, const char *agent, Then then) {
    static Step *const steps[] = {look_around, create_secret, start_services, record_home, read_node,
                                  give_url,    NULL};
    return job_start(steps, json_pack("{s:O, s:s}", "plan", plan, "agent", agent), then);
}
