/* What a cluster's agents share: images and the overlay network. */
#include "lib/spec/spec.h"
#include "lib/spec/task.h"
#include "swarmctl/runtime/cluster/cluster.h"
#include "swarmctl/runtime/engine/image.h"
#include "swarmctl/runtime/engine/layout.h"
#include "swarmctl/runtime/engine/names.h"
#include "swarmctl/sandbox/sandbox.h"

static json_t *skills_of(const json_t *tools) {
    EACH_ITEM(jget(tools, "mounts"), mount)
        if (jstr_is(mount, "target", SKILLS_FOLDER))
            return jget(mount, "source");
    return NULL;
}

static Error *check_unit(const json_t *unit) {
    const json_t *tools = jget(unit, "tools");
    const char *folder = jstr(jget(tools, "workspace"), "source");
    EACH_ITEM(jget(tools, "mounts"), mount)
        if (!folder && !jbool(mount, "host") && !jstr_is(mount, "target", SKILLS_FOLDER))
            folder = jstr(mount, "source");
    if (folder)
        return error_remedy(error_new(ERR_INVALID, "it uses %s, which only this machine has", folder),
                            "give it `workspace: private` and no volumes, and put the files in its `image`");
    if (jbool(unit, "uses_entrypoint"))
        return error_remedy(error_new(ERR_INVALID, "`docker run` is only for --runtime docker"),
                            "give the server an entry in the catalogue, with its image and command");
    if (jstr_is(unit, "image", "host"))
        return error_remedy(error_new(ERR_INVALID, "`image: host` means this machine's programs"),
                            "name another image, such as " IMAGE_WITH_PROGRAMS);
    return NULL;
}

static Error *check_shape(const json_t *shape) {
    const json_t *port = json_array_get(jget(shape, "loopback_ports"), 0);
    if (port)
        return error_remedy(error_new(ERR_INVALID,
                                      "it calls localhost:%lld, which on another node is not this machine",
                                      json_integer_value(port)),
                            "name an address of that server which every node can reach");
    if (jget(shape, "record"))
        return error_remedy(error_new(ERR_INVALID, "--record writes to a folder of this machine"),
                            "record with --runtime docker; --replay works here");
    Error *err = check_unit(shape);
    EACH_MEMBER(jget(shape, "sidecars"), id, sidecar)
        err = err ?: check_unit(sidecar);
    return err;
}

Error *cluster_check_registry(const char *registry, size_t node_count) {
    if (registry || node_count <= 1)
        return NULL;
    return error_remedy(
        error_new(ERR_INVALID, "the other nodes need a registry to get the agents' images from"),
        "add --registry, such as --registry registry.example.com/team");
}

Error *cluster_check_plan(const json_t *plan, size_t node_count) {
    Error *err = NULL;
    EACH_MEMBER(jget(plan, "agents"), name, agent)
        err = err ?: error_wrap(check_shape(jget(agent, "shape")), "%s cannot run in a cluster", name);
    if (!err && jget(plan, "host"))
        err = error_remedy(error_new(ERR_INVALID, "Swarm mode publishes a port on every address of its node"),
                           "leave --host out");
    return err ?: plan ? cluster_check_registry(jstr(plan, "registry"), node_count) : NULL;
}

static json_t *plan_of(const Job *job) {
    return jget(job->state, "plan");
}

static Op *ask_nodes(Job *job) {
    return cluster_nodes_start(NEXT(job));
}

static void want_image(const Job *job, const json_t *shape, json_t *unit) {
    const json_t *tools = jget(unit, "tools");
    AUTO(json_t) recipe = image_recipe_of(shape, unit, IMAGE_WITH_PROGRAMS);
    jset(recipe, "registry", json_incref(jget(plan_of(job), "registry")));
    if (tools)
        jset(recipe, "tools",
             json_pack("{s:O, s:O, s:O*}", "home", jget(tools, "home"), "workspace", jget(tools, "workspace"),
                       "skills", skills_of(tools)));
    image_want(jget(job->state, "wanted"), recipe, unit);
}

/* The tool host's arguments were planned for this machine, whose programs and paths no node has. */
static void forget_this_machine(json_t *unit) {
    json_t *tools = jget(unit, "tools");
    sandbox_drop_toolchains(tools);
    json_object_del(tools, "mounts");
    json_object_del(tools, "covers");
}

static void complete_agent(const Job *job, const char *name, json_t *agent) {
    json_t *shape = jget(agent, "shape"), *sockets = json_object();
    AUTO(char) alias = name_in_dns(name);
    jset(agent, "url", json_textf("https://%s.:%d", alias, AGENT_PORT));
    jset(agent, "sidecar_sockets", sockets);
    want_image(job, shape, shape);
    forget_this_machine(shape);
    EACH_MEMBER(jget(shape, "sidecars"), id, sidecar) {
        jset(sockets, id, json_textf(SIDECAR_DIR SOCKET_NAME, id));
        want_image(job, shape, sidecar);
        forget_this_machine(sidecar);
    }
}

static Op *complete_plan(Job *job) {
    json_t *plan = plan_of(job), *names = json_array();
    job_set(job, "wanted", json_object());
    jset(plan, "front_names", names);
    EACH_ITEM(job->last, node) {
        json_array_append_new(names, json_text(node_address(node)));
        json_array_append(names, jget(jget(node, "Description"), "Hostname"));
    }
    Error *err = cluster_check_plan(plan, json_array_size(job->last));
    if (err)
        return job_end(job, err, NULL);
    EACH_MEMBER(jget(plan, "agents"), name, agent)
        complete_agent(job, name, agent);
    if (jbool(plan, "dry_run"))
        return NULL;
    return image_own_start(NEXT(job)); /* once, before the images that are made from it */
}

static Op *make_images(Job *job) {
    ImageMake *make = jbool(plan_of(job), "dry_run") ? cluster_image_find_start : cluster_image_start;
    return image_wants_start(jget(job->state, "wanted"), make, NEXT(job));
}

static Op *look_for_network(Job *job) {
    AUTO(char) name = name_of_network(jstr(plan_of(job), "swarm"));
    job_set(job, "network", json_text(name));
    return engine_start(ENGINE_FIND, NEXT(job), "/networks/%s", name);
}

static Op *create_network(Job *job) {
    const char *swarm = jstr(plan_of(job), "swarm"), *name = jstr(job->state, "network");
    if (jbool(plan_of(job), "dry_run") || text_is(label_of(job->last, LABEL_NETWORK), swarm))
        return NULL;
    if (json_is_object(job->last))
        return job_end(job,
                       error_remedy(error_new(ERR_CONFLICT, "another network has the name %s", name),
                                    "give this swarm another name, with --name"),
                       NULL);
    AUTO(json_t) body = json_pack("{s:s, s:s, s:b, s:{s:s}}", "Name", name, "Driver", "overlay",
                                  "CheckDuplicate", true, "Labels", LABEL_NETWORK, swarm);
    return engine_start(ENGINE_POST(body), NEXT(job), "/networks/create");
}

Op *cluster_prepare_start(json_t *plan, Then then) {
    static Step *const steps[] = {ask_nodes,        complete_plan,  make_images,
                                  look_for_network, create_network, NULL};
    return job_start(steps, json_pack("{s:O}", "plan", plan), then);
}
