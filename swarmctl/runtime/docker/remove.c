/* Removing. All is found by label, so neither the agentfile nor the pool is needed. */
#include "swarmctl/runtime/docker/docker.h"
#include "swarmctl/runtime/engine/container.h"
#include "swarmctl/runtime/engine/engine.h"
#include "swarmctl/runtime/engine/names.h"
#include "swarmctl/sandbox/sandbox.h"

typedef struct {
    Sequence sequence;
    const char *swarm, *agent; /* without `agent`, all of the swarm */
    bool volumes;              /* the stored ones too */
    char *network;             /* its id */
} Removal;

static void removal_clear(void *self) {
    free(((Removal *)self)->network);
}

static Op *removal_start(Step *const *steps, const char *swarm, const char *agent, bool volumes, Then then) {
    Removal *removal = sequence_new(sizeof *removal, removal_clear, then);
    removal->swarm = swarm;
    removal->agent = agent;
    removal->volumes = volumes;
    return sequence_run(removal, steps);
}

static Op *list_containers(void *self) {
    Removal *removal = self;
    return containers_list_start(removal->swarm, removal->agent, NULL, NEXT(self));
}

static Op *remove_containers(void *self) {
    Removal *removal = self;
    Op *all = op_all(false, NEXT(self));
    EACH_ITEM(removal->sequence.last, container)
        container_remove_start(jstr(container, "Id"), op_all_slot(all));
    return all;
}

static Op *list_volumes(void *self) {
    Removal *removal = self;
    AUTO(char) filter =
        labels_filter(removal->swarm, removal->agent, removal->volumes ? NULL : ROLE_TRANSIENT);
    return engine_start(ENGINE_GET, NEXT(self), "/volumes?%s", filter);
}

static Op *remove_volumes(void *self) {
    Removal *removal = self;
    Op *all = op_all(false, NEXT(self));
    EACH_ITEM(jget(removal->sequence.last, "Volumes"), volume)
        engine_start(ENGINE_DELETE, op_all_slot(all), "/volumes/%s", jstr(volume, "Name"));
    return all;
}

Op *docker_remove_start(const char *swarm, const char *agent, Then then) {
    static Step *const steps[] = {list_containers, remove_containers, list_volumes, remove_volumes, NULL};
    return removal_start(steps, swarm, agent, false, then);
}

static Op *inspect_network(void *self) {
    Removal *removal = self;
    AUTO(char) name = name_of_network(removal->swarm);
    return engine_start(ENGINE_FIND, NEXT(self), "/networks/%s", name);
}

/* A container that the user attached, such as a database, would keep the network from being removed. */
static Op *disconnect_others(void *self) {
    Removal *removal = self;
    if (!text_is(label_of(removal->sequence.last, LABEL_SWARM), removal->swarm))
        return sequence_end(self, NULL, NULL);
    removal->network = xstrdup(jstr(removal->sequence.last, "Id"));
    Op *all = op_all(false, NEXT_ANYWAY(self));
    EACH_MEMBER(jget(removal->sequence.last, "Containers"), id, endpoint) {
        AUTO(json_t) body = json_pack("{s:O, s:b}", "Container", jget(endpoint, "Name"), "Force", true);
        engine_start(ENGINE_POST(body), op_all_slot(all), "/networks/%s/disconnect", removal->network);
    }
    return all;
}

static Op *remove_network(void *self) {
    Removal *removal = self;
    return engine_start(ENGINE_DELETE, NEXT(self), "/networks/%s", removal->network);
}

static Op *remove_the_rest(void *self) {
    Removal *removal = self;
    static Step *const network_steps[] = {inspect_network, disconnect_others, remove_network, NULL};
    static Step *const volume_steps[] = {list_volumes, remove_volumes, NULL};
    Op *all = op_all(false, NEXT(self));
    removal_start(network_steps, removal->swarm, NULL, removal->volumes, op_all_slot(all));
    removal_start(volume_steps, removal->swarm, NULL, removal->volumes, op_all_slot(all));
    return all;
}

static Op *remove_covers(void *self) {
    Removal *removal = self;
    return sequence_end(self, sandbox_remove_covers(removal->swarm), NULL);
}

Op *docker_down_start(const char *swarm, bool volumes, Then then) {
    static Step *const steps[] = {list_containers, remove_containers, remove_the_rest, remove_covers, NULL};
    return removal_start(steps, swarm, NULL, volumes, then);
}
