/* Removing. All is found by label, so neither the agentfile nor the pool is needed. */
#include "swarmctl/runtime/docker/docker.h"
#include "swarmctl/runtime/engine/container.h"
#include "swarmctl/runtime/engine/engine.h"
#include "swarmctl/runtime/engine/job.h"
#include "swarmctl/runtime/engine/names.h"
#include "swarmctl/sandbox/sandbox.h"

static Op *list_containers(Job *job) {
    return containers_list_start(jstr(job->state, "swarm"), jstr(job->state, "agent"), NULL, NEXT(job));
}

static Op *remove_containers(Job *job) {
    Op *all = op_all(false, NEXT(job));
    EACH_ITEM(job->last, container)
        container_remove_start(jstr(container, "Id"), op_all_slot(all));
    return all;
}

static Op *list_volumes(Job *job) {
    AUTO(char) filter = labels_filter(jstr(job->state, "swarm"), jstr(job->state, "agent"),
                                      jbool(job->state, "volumes") ? NULL : ROLE_PASSING);
    return engine_start(ENGINE_GET, NEXT(job), "/volumes?%s", filter);
}

static Op *remove_volumes(Job *job) {
    Op *all = op_all(false, NEXT(job));
    EACH_ITEM(jget(job->last, "Volumes"), volume)
        engine_start(ENGINE_DELETE, op_all_slot(all), "/volumes/%s", jstr(volume, "Name"));
    return all;
}

Op *docker_remove_start(const char *swarm, const char *agent, Then then) {
    static Step *const steps[] = {list_containers, remove_containers, list_volumes, remove_volumes, NULL};
    return job_start(steps, json_pack("{s:s, s:s}", "swarm", swarm, "agent", agent), then);
}

static Op *inspect_network(Job *job) {
    AUTO(char) name = name_of_network(jstr(job->state, "swarm"));
    return engine_start(ENGINE_FIND, NEXT(job), "/networks/%s", name);
}

/* A container that the user attached, such as a database, would keep the network from being removed. */
static Op *disconnect_guests(Job *job) {
    if (!text_is(label_of(job->last, LABEL_SWARM), jstr(job->state, "swarm")))
        return job_end(job, NULL, NULL);
    job_set(job, "network", json_incref(jget(job->last, "Id")));
    Op *all = op_all(false, NEXT_ANYWAY(job));
    EACH_MEMBER(jget(job->last, "Containers"), id, endpoint) {
        AUTO(json_t) body = json_pack("{s:O, s:b}", "Container", jget(endpoint, "Name"), "Force", true);
        engine_start(ENGINE_POST(body), op_all_slot(all), "/networks/%s/disconnect",
                     jstr(job->state, "network"));
    }
    return all;
}

static Op *remove_network(Job *job) {
    return engine_start(ENGINE_DELETE, NEXT(job), "/networks/%s", jstr(job->state, "network"));
}

static Op *remove_the_rest(Job *job) {
    static Step *const network_steps[] = {inspect_network, disconnect_guests, remove_network, NULL};
    static Step *const volume_steps[] = {list_volumes, remove_volumes, NULL};
    Op *all = op_all(false, NEXT(job));
    job_start(network_steps, json_incref(job->state), op_all_slot(all));
    job_start(volume_steps, json_incref(job->state), op_all_slot(all));
    return all;
}

static Op *remove_covers(Job *job) {
    return job_end(job, sandbox_remove_covers(jstr(job->state, "swarm")), NULL);
}

Op *docker_down_start(const char *swarm, bool volumes, Then then) {
    static Step *const steps[] = {list_containers, remove_containers, remove_the_rest, remove_covers, NULL};
    return job_start(steps, json_pack("{s:s, s:b}", "swarm", swarm, "volumes", volumes), then);
}
