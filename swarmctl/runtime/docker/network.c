#include "swarmctl/runtime/docker/network.h"

#include "swarmctl/runtime/engine/container.h"
#include "swarmctl/runtime/engine/names.h"

/* With an explicit ndots, the engine's resolver does not pass on a name without dots when no container has
 * it. A stopped peer is then unknown at once, and its token goes to no other machine. */
void network_join(json_t *container, const char *swarm) {
    AUTO(char) network = name_of_network(swarm);
    container_configure(container,
                        json_pack("{s:s, s:[s]}", "NetworkMode", network, "DnsOptions", "ndots:1"));
}

/* That name server knows every name, so none may be tried with a search domain first. */
void network_fence(json_t *container) {
    container_configure(container, json_pack("{s:s, s:[s], s:[s], s:[s], s:{s:s}}", //
                                             "NetworkMode", "none",                 //
                                             "Dns", "127.0.0.1", "DnsSearch", ".", "DnsOptions", "ndots:0",
                                             "Sysctls", "net.ipv4.ip_unprivileged_port_start", "0"));
}

static json_t *object_in(json_t *parent, const char *key) {
    if (!jget(parent, key))
        jset(parent, key, json_object());
    return jget(parent, key);
}

void network_publish(json_t *container, int inner, const char *host, int port) {
    AUTO(char) key = xformat("%d/tcp", inner);
    jset(object_in(container, "ExposedPorts"), key, json_object());
    jset(object_in(container_host(container), "PortBindings"), key,
         json_pack("[{s:s, s:o}]", "HostIp", host, "HostPort", json_textf("%d", port)));
}

const json_t *network_front_door(const json_t *inspected) {
    AUTO(char) key = xformat("%d/tcp", AGENT_PORT);
    return json_array_get(jget(jget(container_host(inspected), "PortBindings"), key), 0);
}

/* Not the port's own number, which may be the API's. */
static int inner_port(const Workload *workload, const int *port) {
    return AGENT_PORT + 1 + (int)(port - workload->ports.items);
}

void network_plan_ports(Workload *workload) {
    EACH_OF(workload->ports, port)
        *LIST_ADD(workload->port_addresses) = xformat("0.0.0.0:%d", inner_port(workload, port));
}

void network_publish_ports(json_t *container, const Workload *workload) {
    EACH_OF(workload->ports, port)
        network_publish(container, inner_port(workload, port), "127.0.0.1", *port);
}
