/* What an agent's policy needs to know of this machine, as its daemon may run in a container. */
#pragma once

#include "swarmctl/runtime/plan.h"
#include "swarmctl/swarm/model.h"

/* This machine's own addresses that would otherwise pass for public. The caller clears the list. */
TextList host_network_addresses(void);
/* Completes each agent's `egress` with those, with the hosts file, and with `reaches_private` for the names
 * whose grants are among `name_grants`. */
void host_network_apply(SwarmModel *model, const json_t *name_grants);
/* The ports of this machine's loopback that a completed policy opens to tools. The caller frees `items`. */
Ports host_network_loopback_ports(const EgressPolicy *policy);
