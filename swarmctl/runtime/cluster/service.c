#include "swarmctl/runtime/cluster/service.h"

#include "lib/base/id.h"
#include "lib/spec/spec.h"
#include "swarmctl/runtime/cluster/cluster.h"
#include "swarmctl/runtime/docker/container.h"
#include "swarmctl/runtime/docker/layout.h"
#include "swarmctl/runtime/docker/names.h"
#include "swarmctl/runtime/sandbox.h"

#define SECRET_NAME "spec.json"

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

/* `unit` is a sidecar's id, or NULL. */
static void mount_part(json_t *service, const char *unit, const char *part, const char *target,
                       bool read_only) {
    AUTO(char) whole = xformat("cluster-%s%s%s", unit ?: "", unit ? "-" : "", part);
    AUTO(char) name = name_of_part(label_of(service, LABEL_SWARM), label_of(service, LABEL_AGENT), whole);
    mount_volume(service, name, target, read_only);
}

static json_t *unit_new(const json_t *plan, const char *agent, char *name, const char *role,
                        const json_t *unit) {
    const json_t *shape = jget(jget(jget(plan, "agents"), agent), "shape"),
                 *resources = jget(shape, "resources");
    json_t *service = service_new(name, labels_new(plan, agent, role), jstr(unit, "image"));
    AUTO(char) network = name_of_network(jstr(plan, "swarm"));
    json_object_update_new(container_of(service),
                           json_pack("{s:[s, s, s, s], s:[s], s:[s], s:[s, s], s:{s:[s]}}",                //
                                     "Command", LOADER_PATH, "--library-path", PROGRAM_DIR, AGENTD_PATH,   //
                                     "Env", "AGENTD_CA_FILE=" CA_PATH,                                     //
                                     "CapabilityDrop", "ALL", "CapabilityAdd", "CAP_SETUID", "CAP_SETGID", //
                                     "DNSConfig", "Options", "ndots:1"));
    json_object_update_new(
        task_of(service),
        json_pack("{s:[{s:s}], s:{s:s, s:I}, s:{s:{s:I, s:O*, s:i}}}", "Networks", "Target", network, //
                  "RestartPolicy", "Condition", "any", "Delay", second_ns / 2,                        //
                  "Resources", "Limits", "NanoCPUs", (json_int_t)(jnum(resources, "cpu") * 1e9),
                  "MemoryBytes", jget(resources, "memory_bytes"), "Pids", PROCESS_LIMIT));
    json_array_extend(jget(jget(task_of(service), "Placement"), "Constraints"), jget(shape, "placement"));
    return service;
}

static void add_tools(json_t *service, const json_t *tools, const char *sidecar) {
    mount_part(service, sidecar, "home", jstr(tools, "home"), false);
    mount_part(service, NULL, "workspace", jstr(jget(tools, "workspace"), "target"), false);
    mount_volume(service, NULL, "/tmp", false);
    extend(service, "Args", sandbox_tool_host_args(tools));
}

json_t *service_of_sidecar(const json_t *plan, const char *agent, const char *id) {
    const json_t *sidecar = jget(jget(jget(jget(jget(plan, "agents"), agent), "shape"), "sidecars"), id);
    json_t *service =
        unit_new(plan, agent, name_of_part(jstr(plan, "swarm"), agent, id), ROLE_SIDECAR, sidecar);
    mount_part(service, id, "socket", SOCKET_DIR, false);
    extend(
        service, "Args",
        json_pack("[s, s, s, s, s]", "tool-host", "--listen", SOCKET_DIR SOCKET_NAME, "--user", TOOL_USER));
    add_tools(service, jget(sidecar, "tools"), id);
    return service;
}

static void add_addresses(json_t *service, const char *agent, const json_t *spec, int port) {
    AUTO(char) alias = name_in_dns(agent);
    jset(json_array_get(jget(task_of(service), "Networks"), 0), "Aliases", json_pack("[s, s]", agent, alias));
    EACH_MEMBER(jget(spec, "peers"), peer, details) {
        AUTO(char) variable = spec_peer_variable(peer);
        extend(service, "Env", json_pack("[o]", json_textf("%s=https://%s:%d", variable, peer, AGENT_PORT)));
    }
    if (port)
        jset(jget(service, "EndpointSpec"), "Ports",
             json_pack("[{s:s, s:i, s:i, s:s}]", "Protocol", "tcp", "TargetPort", AGENT_PORT, "PublishedPort",
                       port, "PublishMode", "host"));
}

json_t *service_of_daemon(const json_t *plan, const char *agent, const json_t *secret, int port) {
    const json_t *planned = jget(jget(plan, "agents"), agent), *shape = jget(planned, "shape");
    json_t *service = unit_new(plan, agent, name_of_agent(jstr(plan, "swarm"), agent), ROLE_AGENT, shape);
    json_object_set(jget(service, "Labels"), LABEL_SHAPE, jget(planned, "shape_hash"));
    AUTO(char) daemon = xstrndup(DAEMON_USER, strcspn(DAEMON_USER, ":"));
    jset(container_of(service), "Secrets",
         json_pack("[{s:O, s:O, s:{s:s, s:s, s:s, s:i}}]", "SecretID", jget(secret, "ID"), "SecretName",
                   jget(secret, "Name"), "File", "Name", SECRET_NAME, "UID", daemon, "GID", daemon, "Mode",
                   0400));
    add_addresses(service, agent, jget(planned, "spec"), port);
    mount_part(service, NULL, "journal", STATE_DIR, false);
    EACH_MEMBER(jget(shape, "sidecars"), id, sidecar) {
        AUTO(char) target = xformat(SIDECAR_DIR, id);
        mount_part(service, id, "socket", target, true);
    }
    extend(service, "Args",
           json_pack("[s, s, s, s, s, o, s, s, s, s]", "--spec", "/run/secrets/" SECRET_NAME, "--state",
                     STATE_DIR, "--listen", json_textf("0.0.0.0:%d", AGENT_PORT), "--user", DAEMON_USER,
                     "--tool-user", TOOL_USER));
    if (jget(shape, "tools")) {
        extend(service, "Args", json_pack("[s]", "--"));
        add_tools(service, jget(shape, "tools"), NULL);
    }
    return service;
}

json_t *service_to_erase(const json_t *home) {
    json_t *labels =
        json_pack("{s:s, s:s}", LABEL_SWARM, spec_label(home, LABEL_SWARM), LABEL_ROLE, ROLE_HELPER);
    json_t *service = service_new(xformat("erase-%s", id_new().text), labels, spec_label(home, LABEL_IMAGE));
    jset(task_of(service), "RestartPolicy", json_pack("{s:s}", "Condition", "none"));
    jset(container_of(service), "Command",
         json_pack("[s, s, s, s]", BUSYBOX_PATH, "sh", "-c",
                   BUSYBOX_PATH " rm -rf /erase/*/* /erase/*/.[!.]* /erase/*/..?*"));
    AUTO(char) list = xstrdup(spec_label(home, LABEL_VOLUMES));
    for (char *rest = list, *name; (name = strsep(&rest, ", "));) {
        AUTO(char) target = xformat("/erase/%s", name);
        if (*name)
            mount_volume(service, name, target, false);
    }
    service_pin(service, spec_label(home, LABEL_NODE));
    return service;
}

void service_list_volumes(const json_t *service, json_t *names) {
    EACH_ITEM(jget(container_of(service), "Mounts"), mount)
        if (jstr(mount, "Source") && !json_array_has(names, jstr(mount, "Source")))
            json_array_append(names, jget(mount, "Source"));
}

void service_pin(json_t *service, const char *node) {
    json_array_append_new(jget(jget(task_of(service), "Placement"), "Constraints"),
                          json_textf("node.id==%s", node));
}
