/* What exists, according to the manager. */
#include "swarmctl/runtime/cluster/cluster.h"
#include "swarmctl/runtime/engine/engine.h"
#include "swarmctl/runtime/engine/log_frames.h"
#include "swarmctl/runtime/engine/names.h"

enum { SERVICES, HOMES };

static Op *ask_nodes(Job *job) {
    return cluster_nodes_start(NEXT_ANYWAY(job));
}

/* An engine that is no manager has no swarms here; `up` says why when it prepares. */
static Op *survey(Job *job) {
    if (job->failure)
        return text_is(job->failure->code, "no_manager") ? NULL : job_end(job, MOVE(job->failure), NULL);
    job_set(job, "nodes", json_incref(job->last));
    Op *all = op_all(false, NEXT(job));
    cluster_list_start("services", jstr(job->state, "swarm"), NULL, NULL, op_all_slot(all));
    cluster_list_start("configs", jstr(job->state, "swarm"), NULL, NULL, op_all_slot(all));
    return all;
}

static Op *keep_survey(Job *job) {
    job_set(job, "survey", json_incref(job->last) ?: json_array());
    return NULL;
}

static const json_t *surveyed(const Job *job, size_t part) {
    return json_array_get(jget(job->state, "survey"), part);
}

static json_t *swarms_of(const Job *job) {
    json_t *swarms = json_object();
    for (size_t part = SERVICES; part <= HOMES; part++)
        EACH_ITEM(surveyed(job, part), item) {
            const char *name = spec_label(item, LABEL_SWARM);
            bool runs = part == SERVICES && !text_is(spec_label(item, LABEL_ROLE), ROLE_HELPER);
            if (runs || !jget(swarms, name))
                jset(swarms, name,
                     json_pack("{s:s*, s:s*, s:s*, s:b}", "owner", spec_label(item, LABEL_OWNER), "file",
                               spec_label(item, LABEL_FILE), "folder", spec_label(item, LABEL_FOLDER),
                               "running", runs));
        }
    return swarms;
}

static Op *give_swarms(Job *job) {
    return job_end(job, NULL, swarms_of(job));
}

Op *cluster_swarms_start(Then then) {
    static Step *const steps[] = {ask_nodes, survey, keep_survey, give_swarms, NULL};
    return job_start(steps, json_object(), then);
}

static Op *list_tasks(Job *job) {
    Op *all = op_all(true, NEXT(job));
    EACH_ITEM(surveyed(job, SERVICES), service)
        tasks_start(jstr(service, "ID"), op_all_slot(all));
    return all;
}

static const json_t *node_of(const Job *job, const json_t *task) {
    EACH_ITEM(jget(job->state, "nodes"), node)
        if (jstr_is(node, "ID", jstr(task, "NodeID")))
            return node;
    return NULL;
}

static json_t *agent_row(const json_t *service, const json_t *tasks, const json_t *task, const json_t *node) {
    const json_t *status = jget(task, "Status"), *container = jget(status, "ContainerStatus");
    bool running = jstr_is(status, "State", "running") && jstr_is(task, "DesiredState", "running");
    json_t *row = json_pack(
        "{s:s, s:I, s:O, s:s, s:I, s:I, s:O*}", "state", running ? "running" : "restarting", "pid",
        (json_int_t)(running ? jint(container, "PID") : 0), "container", jget(jget(service, "Spec"), "Name"),
        "shape_hash", spec_label(service, LABEL_SHAPE) ?: "", "started_ms",
        (json_int_t)(engine_time_ns(jstr_or(status, "Timestamp", "")) / 1000000), "restarts",
        (json_int_t)MAX(json_array_size(tasks), 1) - 1, "node", jget(jget(node, "Description"), "Hostname"));
    if (!running)
        jset(row, "exit_status", json_integer(jint(container, "ExitCode")));
    return row;
}

static Op *give_report(Job *job) {
    const char *swarm = jstr(job->state, "swarm");
    AUTO(json_t) swarms = swarms_of(job);
    AUTO(char) network = name_of_network(swarm);
    json_t *report = json_pack("{s:O*, s:O*, s:s, s:{}}", "owner", jget(jget(swarms, swarm), "owner"), "file",
                               jget(jget(swarms, swarm), "file"), "network", network, "agents");
    EACH_ITEM(surveyed(job, SERVICES), service) {
        if (!text_is(spec_label(service, LABEL_ROLE), ROLE_AGENT))
            continue;
        const json_t *tasks = json_array_get(job->last, service_index),
                     *task = task_latest(tasks, jstr(service, "ID"));
        const json_t *node = node_of(job, task);
        jset(jget(report, "agents"), spec_label(service, LABEL_AGENT), agent_row(service, tasks, task, node));
        EACH_ITEM(node ? jget(jget(jget(service, "Spec"), "EndpointSpec"), "Ports") : NULL, port)
            jset(report, "url",
                 json_textf("https://%s:%lld", node_address(node), (long long)jint(port, "PublishedPort")));
    }
    return job_end(job, NULL, report);
}

Op *cluster_inspect_start(const char *swarm, bool measure, Then then) {
    static Step *const steps[] = {ask_nodes, survey, keep_survey, list_tasks, give_report, NULL};
    return job_start(steps, json_pack("{s:s}", "swarm", swarm), then);
}

static Op *give_checks(Job *job) {
    size_t ready = 0, count = json_array_size(job->last);
    EACH_ITEM(job->last, node)
        ready += jstr_is(jget(node, "Status"), "State", "ready");
    AUTO(char) detail = xformat("a Swarm mode manager, with %zu of %zu nodes ready", ready, count);
    json_t *checks = json_pack("[o]", runtime_check("engine", job->failure, detail));
    AUTO(Error) unfit = cluster_check_plan(jget(job->state, "plan"), count);
    if (jget(job->state, "plan"))
        json_array_append_new(checks, runtime_check("cluster", unfit, "every agent can run on any node"));
    return job_end(job, NULL, checks);
}

Op *cluster_check_start(const json_t *plan, Then then) {
    static Step *const steps[] = {ask_nodes, give_checks, NULL};
    return job_start(steps, json_pack("{s:O*}", "plan", plan), then);
}
