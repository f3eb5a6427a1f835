/* The parts of the `cluster` row, on Docker Swarm mode; runtime.h says what each does.
 *
 * An agent is a service, with one more for each sidecar. Its *home* is a config object that names the node
 * which holds its volumes; it outlives `down`, so that the agent comes back to its journal.
 *
 * Preparing gives each shape and sidecar an `image` that every node can get. */
#pragma once

#include "swarmctl/runtime/engine/job.h"
#include "swarmctl/runtime/runtime.h"

#define TOOL_USER "1000:1000"
#define ROLE_FRONT "front" /* of the home of the front door's store */
#define LABEL_NODE "agentfile.node"
#define LABEL_VOLUMES "agentfile.volumes"
/* In place of LABEL_SWARM, or the docker runtime would take the network for its own. */
#define LABEL_NETWORK "agentfile.cluster"

Op *cluster_swarms_start(Then then);
Op *cluster_inspect_start(const char *swarm, bool measure, Then then);
MUST_USE Error *cluster_check_port(const json_t *plan, int port);
Op *cluster_prepare_start(json_t *plan, Then then);
Op *cluster_agent_start(const json_t *plan, const char *agent, Then then);
Op *cluster_remove_start(const char *swarm, const char *agent, Then then);
/* Removes the swarm's helper services and their secrets. */
Op *cluster_dismiss_start(const char *swarm, Then then);
Op *cluster_restart_start(const char *swarm, const char *agent, Then then);
Op *cluster_down_start(const char *swarm, bool volumes, Then then);
Op *cluster_check_start(const json_t *plan, Then then);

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
/* Gives a list that has the home of `agent`, or with NULL of the front door's store, if there is one. */
Op *home_find_start(const char *swarm, const char *agent, Then then);
json_t *home_labels(const json_t *plan, const char *agent);
/* The names of a listed home's volumes; none for NULL. The caller owns the array. */
json_t *home_volumes(const json_t *home);
/* Updates `home`, which keeps its earlier volumes too, or makes one if that is NULL. `image` is one that the
 * node can run. Takes `labels`. */
Op *home_record_start(const json_t *home, json_t *labels, const char *node, const json_t *volumes,
                      const char *image, Then then);

/* Gives the service's tasks. */
Op *tasks_start(const char *service, Then then);
/* The latest of the service's among `tasks` that has got as far as a node, or else the latest. Borrowed. */
const json_t *task_latest(const json_t *tasks, const char *service);
/* Gives the service's first task, other than `old` (or NULL), once it has started, even if it has ended
 * since. Fails if no node will run it, or its node is lost. */
Op *task_await_start(const char *service, const char *old, Then then);
/* Gives the latest task of a service that runs once, when it has ended. */
Op *task_await_end_start(const char *service, Then then);

/* Refuses what cannot work away from this machine. */
MUST_USE Error *cluster_check_plan(const json_t *plan, size_t node_count);
MUST_USE Error *cluster_check_registry(const char *registry, size_t node_count);
/* Gives {image}, the reference of one with agentd. `recipe` is as in docker/image.h, and may also have
 * `tools`, whose folders the image gets, and a `registry` to push it to. */
Op *cluster_image_start(const json_t *recipe, Then then);
/* The same for a dry run: it builds and pushes nothing, and may give no image. */
Op *cluster_image_find_start(const json_t *recipe, Then then);
