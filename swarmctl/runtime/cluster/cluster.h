/* The parts of the `cluster` row, on Docker Swarm mode; runtime.h says what each does.
 *
 * An agent is a service, with one more for each tool host. Docker runs a service as a series of *service
 * tasks*, one for each start of its container.
 *
 * Invariants:
 * - Volumes are local to a node. So each agent has a *node record*, a config object that names the node and
 * the volumes, and all its services are pinned to that node. The record outlives `down`.
 * - The front door's store has a node record of its own, and is moved to the entry agent's node before that
 * starts.
 * - Nothing of this machine is mounted: all that a container needs is in its image, or in its secret. */
#pragma once

#include "swarmctl/runtime/engine/image.h"
#include "swarmctl/runtime/runtime.h"

#define TOOL_USER "1000:1000"
#define ROLE_FRONT "front" /* of the node record of the front door's store */
#define LABEL_NODE "agentfile.node"
#define LABEL_VOLUMES "agentfile.volumes"
/* In place of LABEL_SWARM, or the docker runtime would take the network for its own. */
#define LABEL_NETWORK "agentfile.cluster"

Op *cluster_swarms_start(LiveSwarms *swarms, Then then);
Op *cluster_inspect_start(const char *swarm, bool measure, LiveSwarm *live, Then then);
MUST_USE Error *cluster_check_port(const Plan *plan, int port);
Op *cluster_prepare_start(Plan *plan, Then then);
Op *cluster_agent_start(Plan *plan, Workload *workload, Then then);
Op *cluster_tools_start(Plan *plan, Workload *workload, Then then);
Op *cluster_remove_start(const char *swarm, const char *agent, Then then);
Op *cluster_remove_tools_start(const char *swarm, const char *agent, Then then);
/* Removes the swarm's helper services and their secrets. */
Op *cluster_remove_helpers_start(const char *swarm, Then then);
/* Empties the volumes that a listed node record names, on its node. The record stays. */
Op *cluster_erase_start(const json_t *record, Then then);
Op *cluster_restart_start(const char *swarm, const char *agent, Then then);
Op *cluster_down_start(const char *swarm, bool volumes, Then then);
Op *cluster_check_start(const Plan *plan, Then then);

/* Of the overlay network that a tool host has to itself. The caller frees it. */
char *overlay_name_of(const Plan *plan, const Workload *workload, const Component *host);
/* Makes those of the plan's overlay networks that are missing. */
Op *overlays_create_start(const Plan *plan, Then then);
/* Removes all of the swarm's, once no service task is on them. */
Op *overlays_remove_start(const char *swarm, Then then);

/* Gives the nodes, or says how to make this engine a manager. */
Op *cluster_nodes_start(Then then);
/* Borrowed. */
const char *node_address(const json_t *node);
/* Gives the "services", "secrets" or "configs" that labels_filter() would match. */
Op *cluster_list_start(const char *kind, const char *swarm, const char *agent, const char *role, Then then);
/* A label of one of those. Borrowed. */
const char *spec_label(const json_t *listed, const char *label);

/* Creates it, and gives {ID}. */
Op *cluster_service_start(const json_t *service, Then then);
/* Whether one of these listed services has the port. */
bool services_publish(const json_t *services, int port);
/* Takes `labels`, and gives {ID, Name}. */
Op *cluster_secret_start(json_t *labels, const char *data, Then then);
/* Gives a list that has the node record of `agent`, or with NULL of the front door's store, if there is one.
 */
Op *node_record_find_start(const char *swarm, const char *agent, Then then);
json_t *node_record_labels(Identity identity, const char *agent);
/* The names of a listed node record's volumes; none for NULL. The caller clears them. */
TextList node_record_volumes(const json_t *record);
/* Updates `record`, which keeps its earlier volumes too, or makes one if that is NULL. `image` is one that
 * the node can run. Takes `labels`. */
Op *node_record_write_start(const json_t *record, json_t *labels, const char *node, const TextList *volumes,
                            const char *image, Then then);

/* Gives its service tasks. */
Op *service_tasks_start(const char *service, Then then);
/* The latest of the service's among `tasks` that has got as far as a node, or else the latest. Borrowed. */
const json_t *service_task_latest(const json_t *tasks, const char *service);
/* Gives the first service task, other than `old` (or NULL), once it has started, even if it has ended
 * since. Fails if no node will run it, or its node is lost. Both ids are borrowed until it is done. */
Op *service_task_await_start(const char *service, const char *old, Then then);
/* Gives the latest service task of a service that runs once, when it has ended. */
Op *service_task_await_end_start(const char *service, Then then);

/* Refuses what cannot work away from this machine. */
MUST_USE Error *cluster_check_plan(const Plan *plan, size_t node_count);
MUST_USE Error *cluster_check_registry(const char *registry, size_t node_count);
/* Makes an image that has agentd, and that every node can get. */
ImageMake cluster_image_start;
/* The same for a dry run: it builds and pushes nothing, and may leave the image without a name. */
ImageMake cluster_image_find_start;
