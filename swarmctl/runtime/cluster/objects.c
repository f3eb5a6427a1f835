/* Making what the manager keeps: services, secrets and homes. */
#include <sodium.h>

#include "lib/base/id.h"
#include "swarmctl/runtime/cluster/cluster.h"
#include "swarmctl/runtime/engine/image.h"
#include "swarmctl/runtime/engine/names.h"

Op *cluster_service_start(const json_t *service, Then then) {
    AUTO(json_t) headers =
        image_registry_headers(jstr(jget(jget(service, "TaskTemplate"), "ContainerSpec"), "Image"));
    return engine_start(&(EngineCall){.http = {.method = "POST", .json = service, .headers = headers}}, then,
                        "/services/create");
}

bool services_publish(const json_t *services, int port) {
    EACH_ITEM(services, service)
        EACH_ITEM(jget(jget(jget(service, "Spec"), "EndpointSpec"), "Ports"), published)
            if (jint(published, "PublishedPort") == port)
                return true;
    return false;
}

/* Named by chance: the data of a secret or config never changes, and they are found by their labels. Takes
 * `labels`. */
static json_t *object_new(json_t *labels, const char *data) {
    size_t size = sodium_base64_encoded_len(strlen(data), sodium_base64_VARIANT_ORIGINAL);
    AUTO(char) encoded = sodium_bin2base64(xalloc(size), size, (const unsigned char *)data, strlen(data),
                                           sodium_base64_VARIANT_ORIGINAL);
    return json_pack("{s:o, s:o, s:s}", "Name", json_textf("agentfile-%s", id_new().text), "Labels", labels,
                     "Data", encoded);
}

static Op *create_secret(Job *job) {
    return engine_start(ENGINE_POST(job->state), NEXT(job), "/secrets/create");
}

static Op *add_name(Job *job) {
    json_object_set(job->last, "Name", jget(job->state, "Name"));
    return NULL;
}

Op *cluster_secret_start(json_t *labels, const char *data, Then then) {
    static Step *const steps[] = {create_secret, add_name, NULL};
    return job_start(steps, object_new(labels, data), then);
}

Op *home_find_start(const char *swarm, const char *agent, Then then) {
    return cluster_list_start("configs", swarm, agent, agent ? NULL : ROLE_FRONT, then);
}

json_t *home_labels(const json_t *plan, const char *agent) {
    return labels_new(plan, agent, agent ? ROLE_STORED : ROLE_FRONT);
}

json_t *home_volumes(const json_t *home) {
    json_t *volumes = json_array();
    AUTO(char) list = xstrdup(spec_label(home, LABEL_VOLUMES));
    for (char *rest = list, *name; (name = strsep(&rest, ", "));)
        if (*name)
            json_array_append_new(volumes, json_string(name));
    return volumes;
}

Op *home_record_start(const json_t *home, json_t *labels, const char *node, const json_t *volumes,
                      const char *image, Then then) {
    AUTO(json_t) all = home_volumes(home);
    EACH_ITEM(volumes, volume)
        if (!json_array_has(all, json_string_value(volume)))
            json_array_append(all, volume);
    AUTO(char) list = text_list(all);
    json_object_update_new(
        labels, json_pack("{s:s, s:s, s:s}", LABEL_NODE, node, LABEL_VOLUMES, list, LABEL_IMAGE, image));
    AUTO(json_t) body = object_new(labels, "The labels say which node holds this agent's volumes.\n");
    if (!home)
        return engine_start(ENGINE_POST(body), then, "/configs/create");
    json_object_set(body, "Name", jget(jget(home, "Spec"), "Name"));
    return engine_start(ENGINE_POST(body), then, "/configs/%s/update?version=%lld", jstr(home, "ID"),
                        (long long)jint(jget(home, "Version"), "Index"));
}
