/* From the swarm model and a pool to a plan (runtime/plan.h) and its specs. */
#pragma once

#include "swarmctl/swarm/model.h"
#include "swarmctl/swarm/pool.h"

/* A plan with shapes, which borrows from every argument. Completes the model's toolsets and Skills. The
 * caller owns the plan. */
MUST_USE Error *plan_new(Identity identity, const SwarmModel *model, const UpOptions *options,
                         bool is_dry_run, Plan **plan);
/* Gives `pool` the agents of a plan that its runtime has prepared. `old` is the last pool. */
void plan_fill_pool(const Plan *plan, const SwarmModel *model, const Pool *old, Pool *pool);
/* The choices of model that the threads of the agents in `pool` (or NULL) may keep, for agentfile_load(). The
 * caller owns them. */
json_t *plan_former_models(const Pool *pool);
/* Sets, or sets again, each workload's shape hash and spec. Fails if agentd would refuse one of the specs. */
MUST_USE Error *plan_specs(Plan *plan, const SwarmModel *model, const Pool *pool);
