/* Making what the manager keeps: services, secrets and node records. */
#include "lib/base/base64.h"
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

/* Named at random: the data of a secret or config never changes, and they are found by their labels. Takes
 * `labels`. */
static json_t *object_new(json_t *labels, const char *data) {
    AUTO_BUF encoded = {0};
    base64_add_encoded(&encoded, data, strlen(data));
    return json_pack("{s:o, s:o, s:s}", "Name", json_textf("agentfile-%s", id_new().text), "Labels", labels,
                     "Data", buf_text(&encoded));
}

typedef struct {
    Sequence sequence;
    json_t *body;
} Secret;

static void secret_clear(void *self) {
    json_decref(((Secret *)self)->body);
}

static Op *create_secret(void *self) {
    return engine_start(ENGINE_POST(((Secret *)self)->body), NEXT(self), "/secrets/create");
}

static Op *add_name(void *self) {
    Secret *secret = self;
    json_object_set(secret->sequence.last, "Name", jget(secret->body, "Name"));
    return NULL;
}

Op *cluster_secret_start(json_t *labels, const char *data, Then then) {
    static Step *const steps[] = {create_secret, add_name, NULL};
    Secret *secret = sequence_new(sizeof *secret, secret_clear, then);
    secret->body = object_new(labels, data);
    return sequence_run(secret, steps);
}

Op *node_record_find_start(const char *swarm, const char *agent, Then then) {
    return cluster_list_start("configs", swarm, agent, agent ? NULL : ROLE_FRONT, then);
}

json_t *node_record_labels(Identity identity, const char *agent) {
    return labels_new(identity, agent, agent ? ROLE_STORED : ROLE_FRONT);
}

TextList node_record_volumes(const json_t *record) {
    TextList volumes = {0};
    AUTO(char) list = xstrdup(spec_label(record, LABEL_VOLUMES));
    for (char *rest = list, *name; (name = strsep(&rest, ", "));)
        if (*name)
            text_list_add(&volumes, name);
    return volumes;
}

Op *node_record_write_start(const json_t *record, json_t *labels, const char *node, const TextList *volumes,
                            const char *image, Then then) {
    AUTO_TEXTS all = node_record_volumes(record);
    text_list_merge(&all, volumes);
    AUTO(char) list = text_list_join(&all);
    json_object_update_new(
        labels, json_pack("{s:s, s:s, s:s}", LABEL_NODE, node, LABEL_VOLUMES, list, LABEL_IMAGE, image));
    AUTO(json_t) body = object_new(labels, "The labels say which node holds this agent's volumes.\n");
    if (!record)
        return engine_start(ENGINE_POST(body), then, "/configs/create");
    json_object_set(body, "Name", jget(jget(record, "Spec"), "Name"));
    return engine_start(ENGINE_POST(body), then, "/configs/%s/update?version=%lld", jstr(record, "ID"),
                        (long long)jint(jget(record, "Version"), "Index"));
}
