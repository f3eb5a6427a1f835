/* What a container can reach, and where it is reached. */
#pragma once

#include "swarmctl/runtime/plan.h"

/* Puts it on the swarm's bridge. */
void network_join(json_t *container, const char *swarm);
/* Leaves a tool host only its loopback, where its own name server answers. */
void network_fence(json_t *container);
/* Makes the port `inner` of the container appear as `port` of the address `host`. */
void network_publish(json_t *container, int inner, const char *host, int port);
/* Where the front door is published, as {HostIp, HostPort}; NULL for another agent. Borrowed. */
const json_t *network_front_door(const json_t *inspected);

/* Sets the workload's `port_addresses`. */
void network_plan_ports(Workload *workload);
/* For the daemon's container. */
void network_publish_ports(json_t *container, const Workload *workload);
