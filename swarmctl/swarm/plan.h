/* From the swarm model (agentfile.h) and a pool (pool.h) to a plan (runtime.h) and its specs. */
#pragma once

#include "lib/base/base.h"

/* A plan with shapes, for `project` (names.h). `options` are a pool's. Completes the model's toolsets. The
 * caller owns the plan. */
MUST_USE Error *plan_new(const json_t *project, const char *swarm, json_t *model, const json_t *options,
                         bool is_dry_run, json_t **plan);
/* A pool's `agents` for a plan that its runtime has prepared. `old` is the last pool's, or NULL. The caller
 * owns the object. */
json_t *plan_roster(const json_t *plan, const json_t *model, const json_t *old);
/* The choices that the threads of a pool's `agents` may keep, for agentfile_load(). The caller owns them. */
json_t *plan_former_models(const json_t *agents);
/* Sets, or sets again, each agent's `shape_hash` and `spec`. */
void plan_specs(json_t *plan, const json_t *model, const json_t *pool);

/* The part of an agent's spec that says who may call it and whom it relays to: {callers, agents?}. The caller
 * owns it. */
json_t *access_of(const json_t *pool, const char *agent);
/* Gives each of a spec's webhooks that has no secret one that lasts as long as the pool's seed. */
void access_add_webhook_secrets(const json_t *pool, json_t *spec);
/* {url, token} with which `caller`, as a `kind` of caller, reaches `callee`. The caller owns it. */
json_t *access_to(const json_t *pool, const char *kind, const char *caller, const char *callee);
