/* Brings what runs in line with a swarm model. */
#pragma once

#include "swarmctl/runtime/runtime.h"

typedef struct {
    const Runtime *runtime;
    json_t *model;
    const json_t *old; /* the last pool, or NULL */
    json_t *pool;      /* the next one, but for `agents` and `url`; it is saved once the agents are ready */
    bool forgets_port; /* the front door goes back to the usual one */
    bool is_dry_run;   /* only the outcomes are wanted */
    bool had_state;    /* the runtime may hold journals of this swarm, which a failure must not delete */
} Target;

/* `*outcomes` maps each agent to "started", "replaced", "updated", "unchanged", "removed" or "retiring". If
 * an agent cannot be started, what this call created is removed again. The caller holds the pool's lock. */
MUST_USE Error *swarm_apply(const Target *target, json_t **outcomes, bool *was_running);
