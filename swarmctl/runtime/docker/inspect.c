/* What exists, according to the labels in the engine. */
#include "swarmctl/runtime/docker/docker.h"
#include "swarmctl/runtime/engine/container.h"
#include "swarmctl/runtime/engine/engine.h"
#include "swarmctl/runtime/engine/job.h"
#include "swarmctl/runtime/engine/log_frames.h"
#include "swarmctl/runtime/engine/names.h"

Op *docker_survey_start(const char *swarm, Then then) {
    AUTO(char) filter = labels_filter(swarm, NULL, NULL);
    Op *all = op_all(true, then);
    containers_list_start(swarm, NULL, NULL, op_all_slot(all));
    engine_start(ENGINE_GET, op_all_slot(all), "/volumes?%s", filter);
    engine_start(ENGINE_GET, op_all_slot(all), "/networks?%s", filter);
    return all;
}

json_t *survey_containers(const json_t *survey) {
    return json_array_get(survey, 0);
}

static json_t *survey_volumes(const json_t *survey) {
    return jget(json_array_get(survey, 1), "Volumes");
}

static json_t *survey_networks(const json_t *survey) {
    return json_array_get(survey, 2);
}

bool survey_has(const json_t *survey, const char *name) {
    AUTO(char) rooted = xformat("/%s", name);
    bool found = false;
    EACH_ITEM(survey_containers(survey), container)
        found |= json_array_has(jget(container, "Names"), rooted) && jstr_is(container, "State", "running");
    EACH_ITEM(survey_volumes(survey), volume)
        found |= jstr_is(volume, "Name", name);
    EACH_ITEM(survey_networks(survey), network)
        found |= jstr_is(network, "Name", name);
    return found;
}

/* Swarm name to {owner, file, folder, running}. */
static json_t *swarms_of(const json_t *survey) {
    json_t *swarms = json_object();
    const json_t *lists[] = {survey_containers(survey), survey_volumes(survey), survey_networks(survey)};
    for (size_t i = 0; i < COUNT(lists); i++)
        EACH_ITEM(lists[i], item) {
            const char *name = label_of(item, LABEL_SWARM);
            if (!jget(swarms, name))
                json_object_set_new(swarms, name,
                                    json_pack("{s:s*, s:s*, s:s*, s:b}", "owner", label_of(item, LABEL_OWNER),
                                              "file", label_of(item, LABEL_FILE), "folder",
                                              label_of(item, LABEL_FOLDER), "running", false));
            if (text_is(label_of(item, LABEL_ROLE), ROLE_AGENT))
                json_object_set_new(jget(swarms, name), "running", json_true());
        }
    return swarms;
}

static Op *survey(Job *job) {
    return docker_survey_start(jstr(job->state, "swarm"), NEXT(job));
}

static Op *give_swarms(Job *job) {
    return job_end(job, NULL, swarms_of(job->last));
}

Op *docker_swarms_start(Then then) {
    static Step *const steps[] = {survey, give_swarms, NULL};
    return job_start(steps, NULL, then);
}

static Op *inspect_agents(Job *job) {
    job_set(job, "survey", json_incref(job->last));
    Op *all = op_all(true, NEXT(job));
    EACH_ITEM(survey_containers(job->last), container)
        if (text_is(label_of(container, LABEL_ROLE), ROLE_AGENT))
            engine_start(ENGINE_FIND, op_all_slot(all), "/containers/%s/json", jstr(container, "Id"));
    return all;
}

static Op *measure_agents(Job *job) {
    job_set(job, "details", json_incref(job->last));
    Op *all = op_all(true, NEXT(job));
    EACH_ITEM(jbool(job->state, "measure") ? job->last : NULL, detail)
        docker_memory_start(jstr(detail, "Id"), jint(jget(detail, "State"), "Pid"), op_all_slot(all));
    return all;
}

static bool has_stopped_sidecar(const json_t *survey, const char *agent) {
    EACH_ITEM(survey_containers(survey), container)
        if (text_is(label_of(container, LABEL_ROLE), ROLE_SIDECAR) &&
            text_is(label_of(container, LABEL_AGENT), agent) && !jstr_is(container, "State", "running"))
            return true;
    return false;
}

static json_t *agent_row(const json_t *survey, const json_t *detail, json_t *memory) {
    const json_t *state = jget(detail, "State"), *config = jget(detail, "Config");
    const char *word = jbool(state, "Restarting") ? "restarting"
                       : jbool(state, "Running")  ? "running"
                                                  : "exited";
    bool whole = !has_stopped_sidecar(survey, label_of(config, LABEL_AGENT));
    json_t *row = json_pack("{s:s, s:I, s:s, s:s, s:I, s:I}", "state", word, "pid",
                            (json_int_t)jint(state, "Pid"), "container", jstr_or(detail, "Name", "/") + 1,
                            "shape_hash", (whole ? label_of(config, LABEL_SHAPE) : NULL) ?: "", "started_ms",
                            (json_int_t)(engine_time_ns(jstr_or(state, "StartedAt", "")) / 1000000),
                            "restarts", (json_int_t)jint(detail, "RestartCount"));
    if (!text_is(word, "running"))
        json_object_set(row, "exit_status", jget(state, "ExitCode"));
    if (json_is_integer(memory))
        json_object_set(row, "memory_bytes", memory);
    return row;
}

static Op *give_report(Job *job) {
    const json_t *found = jget(job->state, "survey");
    const char *swarm = jstr(job->state, "swarm");
    AUTO(json_t) swarms = swarms_of(found);
    AUTO(char) network = name_of_network(swarm);
    json_t *report = json_pack("{s:O*, s:O*, s:s, s:{}}", "owner", jget(jget(swarms, swarm), "owner"), "file",
                               jget(jget(swarms, swarm), "file"), "network", network, "agents");
    EACH_ITEM(jget(job->state, "details"), detail) {
        const char *agent = label_of(jget(detail, "Config"), LABEL_AGENT);
        if (!agent)
            continue; /* removed since it was listed */
        json_object_set_new(jget(report, "agents"), agent,
                            agent_row(found, detail, json_array_get(job->last, detail_index)));
        EACH_MEMBER(jget(container_host(detail), "PortBindings"), inner, bindings)
            json_object_set_new(
                report, "url",
                runtime_url(jstr(json_array_get(bindings, 0), "HostIp"),
                            (int)strtol(jstr_or(json_array_get(bindings, 0), "HostPort", ""), NULL, 10)));
    }
    return job_end(job, NULL, report);
}

Op *docker_inspect_start(const char *swarm, bool measure, Then then) {
    static Step *const steps[] = {survey, inspect_agents, measure_agents, give_report, NULL};
    return job_start(steps, json_pack("{s:s, s:b}", "swarm", swarm, "measure", measure), then);
}
