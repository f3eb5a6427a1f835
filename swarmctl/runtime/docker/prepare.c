/* What a swarm's agents share: images, the network and relays. */
#include <stdio.h>

#include "lib/cover/link.h"
#include "lib/spec/spec.h"
#include "swarmctl/runtime/docker/covers.h"
#include "swarmctl/runtime/docker/docker.h"
#include "swarmctl/runtime/docker/network.h"
#include "swarmctl/runtime/docker/volumes.h"
#include "swarmctl/runtime/engine/command.h"
#include "swarmctl/runtime/engine/container.h"
#include "swarmctl/runtime/engine/image.h"
#include "swarmctl/runtime/engine/layout.h"
#include "swarmctl/runtime/engine/names.h"
#include "swarmctl/sandbox/sandbox.h"

#define HOST_IMAGE "host"
#define MTU_OPTION "com.docker.network.driver.mtu"

typedef struct {
    Sequence sequence;
    Plan *plan;
    json_t *survey;
    ImageOrders orders;
} Preparation;

static void preparation_clear(void *self) {
    Preparation *preparation = self;
    json_decref(preparation->survey);
    free(preparation->orders.items);
}

static Op *name_own_image(Then then) {
    AUTO(char) name = NULL;
    Error *err = image_own_name(&name);
    return op_return(err, json_text(name), then);
}

static Op *ask_engine(void *self) {
    const Plan *plan = ((Preparation *)self)->plan;
    Op *all = op_all(true, NEXT(self));
    docker_survey_start(plan->swarm, op_all_slot(all));
    (plan->is_dry_run ? name_own_image : image_own_start)(op_all_slot(all));
    engine_facts_start(&docker_plan(plan)->facts, op_all_slot(all));
    return all;
}

static Op *keep_answers(void *self) {
    Preparation *preparation = self;
    DockerPlan *docker = docker_plan(preparation->plan);
    const json_t *answers = preparation->sequence.last;
    preparation->survey = json_incref(json_array_get(answers, 0));
    snprintf(docker->own_image, sizeof docker->own_image, "%s",
             json_string_value(json_array_get(answers, 1)));
    if (getuid() != strtoul(DAEMON_USER, NULL, 10))
        return NULL;
    return sequence_end(
        self,
        error_remedy(error_new(ERR_FAILED, "your uid is the one that agentd keeps for itself"),
                     "run swarmctl as another user"),
        NULL);
}

static Error *choose_root(Preparation *preparation, const Workload *workload, Component *component) {
    const DockerPlan *docker = docker_plan(preparation->plan);
    bool local = docker->facts.is_local;
    Recipe recipe = image_recipe_of(workload, component, local ? HOST_IMAGE : IMAGE_WITH_PROGRAMS);
    bool host = text_is(recipe.base, HOST_IMAGE), foreign = recipe.base && !host;
    if (host && (recipe.packages || !local))
        return error_remedy(error_new(ERR_INVALID, recipe.packages
                                                       ? "packages cannot be added to `image: host`"
                                                       : "`image: host` needs an engine on this machine"),
                            "name another image, such as " IMAGE_WITH_PROGRAMS);
    component->root = xalloc(sizeof *component->root);
    *component->root = (Root){.image.name = xstrdup(docker->own_image),
                              .mounts_host = host,
                              .mounts_agentd = foreign || docker->facts.copies_images};
    if (!host)
        sandbox_drop_toolchains(component->tools);
    /* A foreign image gets no links: it could run code before the tool host, and point them away from the
     * keys. */
    if (foreign)
        *LIST_ADD(preparation->orders) = (ImageOrder){recipe, &component->root->image};
    else if (local && getuid() != TOOL_HOST_UID)
        covers_plan_links(component->tools);
    return NULL;
}

/* The final dot keeps the resolver from trying search domains: see network_join(). */
static void give_addresses(Workload *workload) {
    AUTO(char) alias = name_in_dns(workload->name);
    workload->url = xformat("%s://%s.:%d", workload->host ? "https" : "http", alias, AGENT_PORT);
    network_plan_ports(workload);
    workload->loopback = json_object();
    EACH_OF(workload->loopback_ports, port) {
        AUTO(char) key = xformat("%d", *port);
        jset(workload->loopback, key, json_textf(LOOPBACK_SOCKET, *port));
    }
    workload_drop_loopback_ports(workload); /* every agent has the relays' volume */
}

static Op *complete_workloads(void *self) {
    const Plan *plan = ((Preparation *)self)->plan;
    EACH_OF(plan->workloads, workload) {
        give_addresses(workload);
        workload->agentd = xstrdup(docker_plan(plan)->own_image);
        Error *err = choose_root(self, workload, &workload->daemon);
        EACH_OF(workload->tool_hosts, host) {
            err = err ?: choose_root(self, workload, host);
            command_complete_tool_host(host);
        }
        if (err)
            return sequence_end(self, error_wrap(err, "agent %s", workload->name), NULL);
    }
    return NULL;
}

static Op *get_images(void *self) {
    Preparation *preparation = self;
    ImageMake *make = preparation->plan->is_dry_run ? image_foreign_find_start : image_foreign_start;
    return image_orders_start(&preparation->orders, make, NEXT(self));
}

static Op *note_missing(void *self) {
    Preparation *preparation = self;
    DockerPlan *docker = docker_plan(preparation->plan);
    AUTO(char) network = name_of_network(preparation->plan->swarm);
    AUTO(char) volume = name_of_part(preparation->plan->swarm, NULL, docker->own_image);
    bool uses_volume = preparation->orders.count || docker->facts.copies_images;
    docker->lacks_network = !survey_has(preparation->survey, network);
    docker->lacks_agentd_volume = uses_volume && !survey_has(preparation->survey, volume);
    return NULL;
}

static Op *clean_up_and_start_relays(void *self) {
    Preparation *preparation = self;
    const Plan *plan = preparation->plan;
    if (plan->is_dry_run)
        return NULL;
    Op *all = op_all(false, NEXT(self));
    /* One that a killed swarmctl left would keep volumes in use. */
    EACH_ITEM(survey_containers(preparation->survey), container)
        if (text_is(label_of(container, LABEL_ROLE), ROLE_STAGING))
            container_remove_start(jstr(container, "Id"), op_all_slot(all));
    EACH_OF(plan->loopback_ports, port) {
        AUTO(char) relay = docker_relay_name(plan->swarm, *port);
        if (!survey_has(preparation->survey, relay))
            docker_relay_start(plan, *port, op_all_slot(all));
    }
    return all;
}

Op *docker_prepare_start(Plan *plan, Then then) {
    static Step *const steps[] = {ask_engine, keep_answers, complete_workloads,
                                  get_images, note_missing, clean_up_and_start_relays,
                                  NULL};
    Preparation *preparation = sequence_new(sizeof *preparation, preparation_clear, then);
    preparation->plan = plan;
    plan->runtime_data = xalloc(sizeof(DockerPlan));
    return sequence_run(preparation, steps);
}

typedef struct {
    Sequence sequence;
    const Plan *plan;
} Staging;

static Op *staging_start(Step *const *steps, const Plan *plan, Then then) {
    Staging *staging = sequence_new(sizeof *staging, NULL, then);
    staging->plan = plan;
    return sequence_run(staging, steps);
}

static Op *look_at_default_bridge(void *self) {
    return engine_start(ENGINE_FIND, NEXT(self), "/networks/bridge");
}

/* The engine applies its configured MTU to the default bridge alone; without it, TLS stalls behind a VPN. */
static Op *create_network(void *self) {
    Staging *staging = self;
    AUTO(char) name = name_of_network(staging->plan->swarm);
    AUTO(json_t) body =
        json_pack("{s:s, s:s, s:b, s:o, s:{s:O*}}", "Name", name, "Driver", "bridge", "CheckDuplicate", true,
                  "Labels", labels_new(IDENTITY_OF(staging->plan), NULL, ROLE_TRANSIENT), "Options",
                  MTU_OPTION, jget(jget(staging->sequence.last, "Options"), MTU_OPTION));
    staging->sequence.doing = xformat("create the network %s", name);
    return engine_start(ENGINE_POST(body), NEXT_ANYWAY(self), "/networks/create");
}

static Op *explain_network(void *self) {
    Error *err = MOVE(((Staging *)self)->sequence.failure);
    if (error_is(err, ERR_CONFLICT))
        err = error_remedy(err, "give this swarm another name, with --name");
    else if (err && (strstr(err->message, "non-overlapping") || strstr(err->message, "fully subnetted")))
        err =
            error_remedy(err, "take down a swarm that you do not need (swarmctl ls), or give the engine more "
                              "default-address-pools");
    return sequence_end(self, err, NULL);
}

/* The engine fills a new volume from the image of the first container that is created with it. */
static Op *fill_agentd_volume(void *self) {
    const Plan *plan = ((Staging *)self)->plan;
    const char *image = docker_plan(plan)->own_image;
    AUTO(json_t) container = volumes_staging_container(IDENTITY_OF(plan), NULL, image);
    container_add_volume(container, &(Volume){.target = PROGRAM_DIR, .part = image, .from_image = true});
    return engine_start(ENGINE_POST(container), NEXT(self), "/containers/create");
}

static Op *remove_staging_container(void *self) {
    return engine_start(ENGINE_DELETE, NEXT(self), "/containers/%s",
                        jstr(((Staging *)self)->sequence.last, "Id"));
}

Op *docker_stage_start(const Plan *plan, Then then) {
    static Step *const network_steps[] = {look_at_default_bridge, create_network, explain_network, NULL};
    static Step *const volume_steps[] = {fill_agentd_volume, remove_staging_container, NULL};
    Op *all = op_all(false, then);
    if (docker_plan(plan)->lacks_network)
        staging_start(network_steps, plan, op_all_slot(all));
    if (docker_plan(plan)->lacks_agentd_volume)
        staging_start(volume_steps, plan, op_all_slot(all));
    volumes_fill_start(plan, op_all_slot(all));
    return all;
}
