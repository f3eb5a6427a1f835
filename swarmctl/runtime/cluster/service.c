#include "swarmctl/runtime/cluster/service.h"

#include "lib/base/id.h"
#include "lib/spec/spec.h"
#include "swarmctl/runtime/cluster/cluster.h"
#include "swarmctl/runtime/engine/command.h"
#include "swarmctl/runtime/engine/container.h"
#include "swarmctl/runtime/engine/layout.h"
#include "swarmctl/runtime/engine/names.h"

#define SECRET_NAME "spec.json"
#define SECRET_PATH "/run/secrets/" SECRET_NAME
#define TRANSFER_DIR "/transfer"

enum { MAX_NAME = 63 };
static const json_int_t second_ns = 1000000000;

static json_t *task_of(const json_t *service) {
    return jget(service, "TaskTemplate");
}

static json_t *container_of(const json_t *service) {
    return jget(task_of(service), "ContainerSpec");
}

/* Takes `items`. */
static void extend(const json_t *service, const char *key, json_t *items) {
    json_array_extend(jget(container_of(service), key), items);
    json_decref(items);
}

/* A service's name has no dots, and ends in a letter or digit. Takes `name`. */
static json_t *service_name(char *name) {
    AUTO(char) owned = name;
    bool fits = strlen(name) <= MAX_NAME && !strchr(name, '.') && !strchr("-_", name[strlen(name) - 1]);
    AUTO(char) in_dns = name_in_dns(name);
    return json_text(fits ? name : in_dns);
}

/* Takes `name` and `labels`. */
static json_t *service_new(char *name, json_t *labels, const char *image) {
    json_t *container =
        json_pack("{s:s, s:s, s:b, s:[], s:[], s:[], s:{s:[s]}, s:s, s:I}",                     //
                  "Image", image, "User", ROOT_USER, "ReadOnly", true, "Args", "Env", "Mounts", //
                  "Healthcheck", "Test", "NONE", "StopSignal", "SIGTERM",                       //
                  "StopGracePeriod", STOP_SECONDS * second_ns);
    return json_pack("{s:o, s:o, s:{s:o, s:{s:[]}, s:{s:s, s:{s:s, s:s}}}, s:{s:s}}", "Name",
                     service_name(name), "Labels", labels, "TaskTemplate", "ContainerSpec", container,
                     "Placement", "Constraints",                                                      //
                     "LogDriver", "Name", "json-file", "Options", "max-size", "10m", "max-file", "3", //
                     "EndpointSpec", "Mode", "dnsrr");
}

static void mount_volume(json_t *service, const char *name, const char *target, bool read_only) {
    extend(service, "Mounts",
           json_pack("[{s:s, s:s*, s:s, s:b}]", "Type", "volume", "Source", name, "Target", target,
                     "ReadOnly", read_only));
}

char *service_volume_name(const char *swarm, const char *agent, const char *unit, const char *part) {
    AUTO(char) whole = xformat("cluster-%s%s%s", unit ?: "", unit ? "-" : "", part);
    return name_of_part(swarm, agent, whole);
}

static void mount_part(json_t *service, const char *unit, const char *part, const char *target,
                       bool read_only) {
    AUTO(char) name =
        service_volume_name(label_of(service, LABEL_SWARM), label_of(service, LABEL_AGENT), unit, part);
    mount_volume(service, name, target, read_only);
}

static void mount_secret(json_t *service, const json_t *secret, const char *owner) {
    AUTO(char) id = xstrndup(owner, strcspn(owner, ":"));
    jset(container_of(service), "Secrets",
         json_pack("[{s:O, s:O, s:{s:s, s:s, s:s, s:i}}]", "SecretID", jget(secret, "ID"), "SecretName",
                   jget(secret, "Name"), "File", "Name", SECRET_NAME, "UID", id, "GID", id, "Mode", 0400));
}

static void publish(json_t *service, int port) {
    jset(jget(service, "EndpointSpec"), "Ports",
         json_pack("[{s:s, s:i, s:i, s:s}]", "Protocol", "tcp", "TargetPort", AGENT_PORT, "PublishedPort",
                   port, "PublishMode", "host"));
}

static json_t *constraints_of(const json_t *service) {
    return jget(jget(task_of(service), "Placement"), "Constraints");
}

static json_t *unit_new(const json_t *plan, const char *agent, char *name, const char *role,
                        const json_t *unit) {
    const json_t *shape = jget(jget(jget(plan, "agents"), agent), "shape"),
                 *resources = jget(shape, "resources");
    json_t *service = service_new(name, labels_new(plan, agent, role), jstr(unit, "image"));
    AUTO(char) network = name_of_network(jstr(plan, "swarm"));
    json_object_update_new(container_of(service),
                           json_pack("{s:o, s:[s], s:[s], s:[s, s], s:{s:[s]}}",                           //
                                     "Command", command_entrypoint(),                                      //
                                     "Env", "AGENTD_CA_FILE=" CA_PATH,                                     //
                                     "CapabilityDrop", "ALL", "CapabilityAdd", "CAP_SETUID", "CAP_SETGID", //
                                     "DNSConfig", "Options", "ndots:1"));
    json_object_update_new(
        task_of(service),
        json_pack("{s:[{s:s}], s:{s:s, s:I}, s:{s:{s:I, s:O*, s:i}}}", "Networks", "Target", network, //
                  "RestartPolicy", "Condition", "any", "Delay", second_ns / 2,                        //
                  "Resources", "Limits", "NanoCPUs", (json_int_t)(jnum(resources, "cpu") * 1e9),
                  "MemoryBytes", jget(resources, "memory_bytes"), "Pids", PROCESS_LIMIT));
    json_array_extend(constraints_of(service), jget(shape, "placement"));
    return service;
}

static void add_tools(json_t *service, const json_t *tools, const char *sidecar) {
    mount_part(service, sidecar, PART_HOME, jstr(tools, "home"), false);
    mount_part(service, NULL, PART_WORKSPACE, jstr(jget(tools, "workspace"), "target"), false);
    mount_volume(service, NULL, "/tmp", false);
}

json_t *service_of_sidecar(const json_t *plan, const char *agent, const char *id) {
    const json_t *sidecar = jget(jget(jget(jget(jget(plan, "agents"), agent), "shape"), "sidecars"), id);
    json_t *service =
        unit_new(plan, agent, name_of_part(jstr(plan, "swarm"), agent, id), ROLE_SIDECAR, sidecar);
    mount_part(service, id, "socket", SOCKET_DIR, false);
    extend(service, "Args", command_of_sidecar(sidecar, TOOL_USER));
    add_tools(service, jget(sidecar, "tools"), id);
    return service;
}

static void add_addresses(json_t *service, const char *agent, const json_t *spec, int port) {
    AUTO(char) alias = name_in_dns(agent);
    jset(json_array_get(jget(task_of(service), "Networks"), 0), "Aliases", json_pack("[s, s]", agent, alias));
    extend(service, "Env", command_peer_variables(spec));
    if (port)
        publish(service, port);
}

json_t *service_of_daemon(const json_t *plan, const char *agent, const json_t *secret, int port) {
    const json_t *planned = jget(jget(plan, "agents"), agent), *shape = jget(planned, "shape");
    json_t *service = unit_new(plan, agent, name_of_agent(jstr(plan, "swarm"), agent), ROLE_AGENT, shape);
    json_object_set(jget(service, "Labels"), LABEL_SHAPE, jget(planned, "shape_hash"));
    mount_secret(service, secret, DAEMON_USER);
    add_addresses(service, agent, jget(planned, "spec"), port);
    mount_part(service, NULL, PART_JOURNAL, STATE_DIR, false);
    EACH_MEMBER(jget(shape, "sidecars"), id, sidecar) {
        AUTO(char) target = xformat(SIDECAR_DIR, id);
        mount_part(service, id, "socket", target, true);
    }
    extend(service, "Args", command_of_daemon(shape, SECRET_PATH, TOOL_USER));
    extend(service, "Env", json_pack("[s]", DAEMON_TMP_VARIABLE));
    if (jget(shape, "tools"))
        add_tools(service, jget(shape, "tools"), NULL);
    return service;
}

/* Takes `labels`. */
static json_t *helper_new(const char *job, json_t *labels, const char *image) {
    json_t *service = service_new(xformat("%s-%s", job, id_new().text), labels, image);
    jset(task_of(service), "RestartPolicy", json_pack("{s:s}", "Condition", "none"));
    return service;
}

json_t *service_to_erase(const json_t *home) {
    json_t *labels = json_copy(jget(jget(home, "Spec"), "Labels"));
    jset(labels, LABEL_ROLE, json_string(ROLE_HELPER));
    json_t *service = helper_new("erase", labels, spec_label(home, LABEL_IMAGE));
    jset(container_of(service), "Command",
         json_pack("[s, s, s, s]", BUSYBOX_PATH, "sh", "-c",
                   BUSYBOX_PATH " find /erase -mindepth 2 -maxdepth 2 -print0 | " BUSYBOX_PATH
                                " xargs -0 " BUSYBOX_PATH " rm -rf"));
    AUTO(json_t) volumes = home_volumes(home);
    EACH_ITEM(volumes, name) {
        AUTO(char) target = xformat("/erase/%s", json_string_value(name));
        mount_volume(service, json_string_value(name), target, false);
    }
    service_pin(service, spec_label(home, LABEL_NODE));
    return service;
}

json_t *service_to_transfer(const Stored *stored, const char *image, const json_t *secret, int port,
                            bool read_only) {
    json_t *service = helper_new("transfer", labels_new(stored->pool, NULL, ROLE_HELPER), image);
    json_object_update_new(container_of(service),
                           json_pack("{s:o, s:[s, s, o, s, s, s], s:[s], s:[s, s, s]}", //
                                     "Command", command_entrypoint(),                   //
                                     "Args", "transfer", SECRET_PATH, json_textf("0.0.0.0:%d", AGENT_PORT),
                                     BUSYBOX_PATH, TRANSFER_DIR, stored->part, //
                                     "CapabilityDrop", "ALL", "CapabilityAdd", "CAP_DAC_OVERRIDE",
                                     "CAP_CHOWN", "CAP_FOWNER"));
    AUTO(char) volume = service_volume_name(jstr(stored->pool, "swarm"), stored->agent, NULL, stored->part);
    AUTO(char) target = xformat(TRANSFER_DIR "/%s", stored->part);
    mount_volume(service, volume, target, read_only);
    mount_secret(service, secret, ROOT_USER);
    publish(service, port);
    json_array_extend(constraints_of(service), (json_t *)stored->placement);
    return service;
}

void service_list_volumes(const json_t *service, json_t *names) {
    EACH_ITEM(jget(container_of(service), "Mounts"), mount)
        if (jstr(mount, "Source") && !json_array_has(names, jstr(mount, "Source")))
            json_array_append(names, jget(mount, "Source"));
}

void service_pin(json_t *service, const char *node) {
    json_array_append_new(constraints_of(service), json_textf(NODE_CONSTRAINT, node));
}
