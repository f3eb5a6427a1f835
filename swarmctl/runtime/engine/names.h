/* What a swarm's containers, volumes and network are called, and the labels by which they are found. The
 * caller owns every result. */
#pragma once

#include "swarmctl/runtime/plan.h"

#define LABEL_SWARM "agentfile.swarm"
#define LABEL_AGENT "agentfile.agent"
#define LABEL_ROLE "agentfile.role"
#define LABEL_OWNER "agentfile.owner"
#define LABEL_FILE "agentfile.file"
#define LABEL_FOLDER "agentfile.folder"
#define LABEL_SHAPE "agentfile.shape"
#define LABEL_IMAGE "agentfile.image" /* on the images that swarmctl makes */

/* Containers. */
#define ROLE_AGENT "agent"
#define ROLE_TOOLS "tools" /* an agent's own tool host */
#define ROLE_SIDECAR "sidecar"
#define ROLE_HELPER "helper"
#define ROLE_STAGING "holder" /* never runs: it is only a way to reach volumes */
/* Volumes and the network: what outlives `down`, and what does not. */
#define ROLE_STORED "stored"
#define ROLE_TRANSIENT "passing"

char *name_of_network(const char *swarm);
char *name_of_agent(const char *swarm, const char *agent);
/* For all else. It ends with a hash, since "a-b" with "c" would otherwise be "a" with "b-c". `agent` is
 * NULL for what the swarm shares. */
char *name_of_part(const char *swarm, const char *agent, const char *part);
/* An alias that is a valid DNS label and no other container's name, whatever the agent is called. */
char *name_in_dns(const char *agent);

/* Of a component's container or service. Borrowed. */
const char *role_of(const Component *component);
/* Whether that is the role of a tool host, a sidecar included. */
bool role_runs_tools(const char *role);

/* `agent` may be NULL. */
json_t *labels_new(Identity identity, const char *agent, const char *role);
/* A label of a listed container, volume or network. Borrowed. */
const char *label_of(const json_t *listed, const char *label);
/* The labels that labels_new() gave it. */
Identity identity_in_labels(const json_t *listed);
/* "filters=…" for a query. Without `swarm` it matches every swarm; `agent` and `role` are optional too. */
char *labels_filter(const char *swarm, const char *agent, const char *role);
