/* What all of a swarm's containers have in common. A container is described as the Engine API takes it. */
#pragma once

#include "swarmctl/runtime/plan.h"

/* Runs `agentd` and its arguments, yet to be added, from `image` as `user`: with a read-only root, no
 * capabilities, no network and bounded logs, and again whenever it ends. `agent` may be NULL. */
json_t *container_new(Identity identity, const char *agent, const char *role, const char *image,
                      const char *user);
/* Borrowed: its HostConfig. */
json_t *container_host(const json_t *container);
/* These take `members` and `arguments`. */
void container_configure(json_t *container, json_t *members);
void container_add_arguments(json_t *container, json_t *arguments);

typedef struct {
    const char *target;
    const char *agent, *part; /* as for name_of_part() */
    bool stored;              /* outlives `down` */
    bool read_only;
    bool from_image; /* a new volume starts with what the image has at `target` */
} Volume;

/* The engine creates the volume if it is new. */
void container_add_volume(json_t *container, const Volume *volume);
void container_add_bind(json_t *container, const char *source, const char *target, bool read_only);

/* Creates the container, in place of any that an earlier attempt left, and starts it. Gives its id. */
Op *container_launch_start(const char *name, const json_t *container, Then then);
/* Stops and removes it, with the unnamed volumes that its image asked for. */
Op *container_remove_start(const char *id, Then then);
/* Gives the containers that labels_filter() would match, running or not. */
Op *containers_list_start(const char *swarm, const char *agent, const char *role, Then then);

enum { STOP_SECONDS = 3, PROCESS_LIMIT = 16384 };
