/* What a swarm's agents share: images, the network and relays. */
#include "lib/cover/link.h"
#include "lib/spec/spec.h"
#include "swarmctl/runtime/docker/covers.h"
#include "swarmctl/runtime/docker/docker.h"
#include "swarmctl/runtime/docker/volumes.h"
#include "swarmctl/runtime/engine/container.h"
#include "swarmctl/runtime/engine/image.h"
#include "swarmctl/runtime/engine/job.h"
#include "swarmctl/runtime/engine/layout.h"
#include "swarmctl/runtime/engine/names.h"
#include "swarmctl/sandbox/sandbox.h"

#define HOST_IMAGE "host"
#define MTU_OPTION "com.docker.network.driver.mtu"

static json_t *plan_of(const Job *job) {
    return jget(job->state, "plan");
}

static const char *own_image(const json_t *plan) {
    return jstr(jget(plan, "docker"), "image");
}

static const json_t *facts_of(const json_t *plan) {
    return jget(jget(plan, "docker"), "facts");
}

static bool is_dry_run(const Job *job) {
    return jbool(plan_of(job), "dry_run");
}

static Op *name_own_image(Then then) {
    AUTO(char) name = NULL;
    Error *err = image_own_name(&name);
    return op_return(err, json_text(name), then);
}

static Op *look_around(Job *job) {
    Op *all = op_all(true, NEXT(job));
    docker_survey_start(jstr(plan_of(job), "swarm"), op_all_slot(all));
    (is_dry_run(job) ? name_own_image : image_own_start)(op_all_slot(all));
    engine_facts_start(op_all_slot(all));
    return all;
}

static Op *keep_findings(Job *job) {
    job_set(job, "survey", json_incref(json_array_get(job->last, 0)));
    json_object_set_new(plan_of(job), "docker",
                        json_pack("{s:O, s:O}", "image", json_array_get(job->last, 1), "facts",
                                  json_array_get(job->last, 2)));
    if (getuid() == strtoul(DAEMON_USER, NULL, 10))
        return job_end(job,
                       error_remedy(error_new(ERR_FAILED, "your uid is the one that agentd keeps for itself"),
                                    "run swarmctl as another user"),
                       NULL);
    return NULL;
}

/* Gives `unit`, a shape or one of its sidecars, its `root`. A foreign image goes in `wanted`. */
static Error *choose_root(const json_t *plan, const json_t *shape, json_t *unit, json_t *wanted) {
    bool local = jbool(facts_of(plan), "local");
    AUTO(json_t) recipe = image_recipe_of(shape, unit, local ? HOST_IMAGE : IMAGE_WITH_PROGRAMS);
    bool host = jstr_is(recipe, "base", HOST_IMAGE), foreign = jget(recipe, "base") && !host;
    if (host && (jget(recipe, "packages") || !local))
        return error_remedy(error_new(ERR_INVALID, jget(recipe, "packages")
                                                       ? "packages cannot be added to `image: host`"
                                                       : "`image: host` needs an engine on this machine"),
                            "name another image, such as " IMAGE_WITH_PROGRAMS);
    json_t *root = json_pack("{s:s, s:b, s:b}", "image", own_image(plan), "host", host, "program_volume",
                             foreign || jbool(facts_of(plan), "copies_images"));
    json_object_set_new(unit, "root", root);
    if (!host)
        sandbox_drop_toolchains(jget(unit, "tools"));
    /* Another's image could run code before the tool host does, and point the links away from the keys. */
    if (foreign)
        image_want(wanted, recipe, root);
    else if (local && getuid() != KEEPER_UID)
        covers_plan_links(jget(unit, "tools"));
    return NULL;
}

/* The final dot keeps the resolver from trying search domains: see join_network(). */
static void give_addresses(const char *name, json_t *agent) {
    json_t *shape = jget(agent, "shape"), *loopback = json_object(), *sockets = json_object();
    AUTO(char) alias = name_in_dns(name);
    json_object_set_new(agent, "url",
                        json_textf("%s://%s.:%d", jget(shape, "host") ? "https" : "http", alias, AGENT_PORT));
    EACH_ITEM(jget(shape, "loopback_ports"), port) {
        AUTO(char) key = json_compact(port);
        json_object_set_new(loopback, key, json_textf(LOOPBACK_SOCKET, (int)json_integer_value(port)));
    }
    EACH_MEMBER(jget(shape, "sidecars"), id, sidecar)
        json_object_set_new(sockets, id, json_textf(SIDECAR_DIR SOCKET_NAME, id));
    json_object_set_new(agent, "loopback", loopback);
    json_object_set_new(agent, "sidecar_sockets", sockets);
    /* Every agent has the relays' volume, so no port needs a new container. */
    json_object_del(shape, "loopback_ports");
}

static Op *complete_agents(Job *job) {
    const json_t *plan = plan_of(job);
    json_t *wanted = json_object();
    job_set(job, "wanted", wanted);
    EACH_MEMBER(jget(plan, "agents"), name, agent) {
        json_t *shape = jget(agent, "shape");
        give_addresses(name, agent);
        json_object_set_new(shape, "agentd", json_text(own_image(plan)));
        Error *err = choose_root(plan, shape, shape, wanted);
        EACH_MEMBER(jget(shape, "sidecars"), id, sidecar)
            err = err ?: choose_root(plan, shape, sidecar, wanted);
        if (err)
            return job_end(job, error_wrap(err, "agent %s", name), NULL);
    }
    return NULL;
}

static Op *get_images(Job *job) {
    ImageMake *make = is_dry_run(job) ? image_foreign_find_start : image_foreign_start;
    return image_wants_start(jget(job->state, "wanted"), make, NEXT(job));
}

static Op *look_at_default_bridge(Job *job) {
    return engine_start(ENGINE_FIND, NEXT(job), "/networks/bridge");
}

/* The engine applies its configured MTU to the default bridge alone; without it, TLS stalls behind a VPN. */
static Op *create_network(Job *job) {
    AUTO(char) name = name_of_network(jstr(plan_of(job), "swarm"));
    AUTO(json_t) body =
        json_pack("{s:s, s:s, s:b, s:o, s:{s:O*}}", "Name", name, "Driver", "bridge", "CheckDuplicate", true,
                  "Labels", labels_new(plan_of(job), NULL, ROLE_PASSING), "Options", MTU_OPTION,
                  jget(jget(job->last, "Options"), MTU_OPTION));
    job_set(job, "doing", json_textf("create the network %s", name));
    return engine_start(ENGINE_POST(body), NEXT_ANYWAY(job), "/networks/create");
}

static Op *explain_network(Job *job) {
    Error *err = MOVE(job->failure);
    if (error_is(err, ERR_CONFLICT))
        err = error_remedy(err, "give this swarm another name, with --name");
    else if (err && (strstr(err->message, "non-overlapping") || strstr(err->message, "fully subnetted")))
        err =
            error_remedy(err, "take down a swarm that you do not need (swarmctl ls), or give the engine more "
                              "default-address-pools");
    return job_end(job, err, NULL);
}

/* The engine fills a new volume from the image of the first container that is created with it. */
static Op *fill_program_volume(Job *job) {
    const json_t *plan = plan_of(job);
    AUTO(json_t) container = volumes_holder_new(plan, NULL, own_image(plan));
    container_add_volume(container,
                         &(Volume){.target = PROGRAM_DIR, .part = own_image(plan), .from_image = true});
    return engine_start(ENGINE_POST(container), NEXT(job), "/containers/create");
}

static Op *remove_filler(Job *job) {
    return engine_start(ENGINE_DELETE, NEXT(job), "/containers/%s", jstr(job->last, "Id"));
}

/* For docker_stage_start(), since only agents that start need these. */
static Op *note_missing(Job *job) {
    const json_t *plan = plan_of(job), *survey = jget(job->state, "survey");
    AUTO(char) network = name_of_network(jstr(plan, "swarm"));
    AUTO(char) program = name_of_part(jstr(plan, "swarm"), NULL, own_image(plan));
    bool uses_program =
        json_object_size(jget(job->state, "wanted")) || jbool(facts_of(plan), "copies_images");
    jset(jget(plan, "docker"), "lacks_network", json_boolean(!survey_has(survey, network)));
    jset(jget(plan, "docker"), "lacks_program", json_boolean(uses_program && !survey_has(survey, program)));
    return NULL;
}

static Op *clear_holders_and_start_relays(Job *job) {
    if (is_dry_run(job))
        return NULL;
    const json_t *plan = plan_of(job), *survey = jget(job->state, "survey");
    const char *swarm = jstr(plan, "swarm");
    Op *all = op_all(false, NEXT(job));
    EACH_ITEM(survey_containers(survey), container) /* a killed swarmctl's, which keeps volumes in use */
        if (text_is(label_of(container, LABEL_ROLE), ROLE_HOLDER))
            container_remove_start(jstr(container, "Id"), op_all_slot(all));
    EACH_ITEM(jget(plan, "loopback_ports"), port) {
        AUTO(char) relay = docker_relay_name(swarm, (int)json_integer_value(port));
        if (!survey_has(survey, relay))
            docker_relay_start(plan, (int)json_integer_value(port), op_all_slot(all));
    }
    return all;
}

Op *docker_prepare_start(json_t *plan, Then then) {
    static Step *const steps[] = {look_around, keep_findings, complete_agents,
                                  get_images,  note_missing,  clear_holders_and_start_relays,
                                  NULL};
    return job_start(steps, json_pack("{s:O}", "plan", plan), then);
}

Op *docker_stage_start(const json_t *plan, const json_t *agents, Then then) {
    static Step *const network_steps[] = {look_at_default_bridge, create_network, explain_network, NULL};
    static Step *const program_steps[] = {fill_program_volume, remove_filler, NULL};
    Op *all = op_all(false, then);
    if (jbool(jget(plan, "docker"), "lacks_network"))
        job_start(network_steps, json_pack("{s:O}", "plan", plan), op_all_slot(all));
    if (jbool(jget(plan, "docker"), "lacks_program"))
        job_start(program_steps, json_pack("{s:O}", "plan", plan), op_all_slot(all));
    volumes_fill_start(plan, agents, op_all_slot(all));
    return all;
}
