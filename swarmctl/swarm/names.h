/* What a swarm is called, whose it is, and which one a command means. */
#pragma once

#include "swarmctl/runtime/runtime.h"

/* A project is {file, folder, owner}: an agentfile, the working folder, and a digest of the two. The file
 * need not exist. The caller owns it. */
MUST_USE Error *project_new(const char *file, json_t **project);

MUST_USE Error *swarm_name_check(const char *name);
/* The name that the swarm `model` asks for, made fit for a container's. The caller frees it. */
MUST_USE char *swarm_name_of(const json_t *model, const json_t *project);
/* What a default name becomes when it belongs to another project. The caller frees it. */
MUST_USE char *swarm_name_suffixed(const char *name, const json_t *project);

/* Appends {swarm, runtime, owner, file, folder, running, lost: true} to `known`, a pool_list(), for each
 * swarm that `runtime` (NULL: any) has and no pool records. `*complete` is whether every runtime answered. */
MUST_USE Error *swarms_add_lost(json_t *known, const Runtime *runtime, bool *complete);
/* Borrowed, or NULL. */
json_t *swarms_named(const json_t *known, const char *name);

/* The one of `known` that `args` mean, running or not. ERR_NOT_FOUND names those that run. `to_delete` takes
 * fewer liberties. The caller owns it. */
MUST_USE Error *swarms_select(const json_t *known, const json_t *args, bool to_delete, json_t **out);
