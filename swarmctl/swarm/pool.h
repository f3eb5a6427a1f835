/* What swarmctl remembers of a swarm: AGENTFILE_HOME/pools/SWARM.json while it is up, and stopped/SWARM.json
 * from `down` until its journals are deleted. It holds no API key.
 *   {format, swarm, owner, file, folder, entry, url, running,
 *    runtime, runtimes: [each one that may hold its stored state],
 *    named,                   by --name, rather than by its file
 *    token, seed,             the administrator's token, and what the agents' tokens are derived from
 *    options, changes,        of the last `up`, and of `agent …`: see options.h and agentfile_load()
 *    tools_reach,             its last plan's
 *    agents: {name: {url, model, model_choice, former_models, peers: [name], stores: [name], does_tasks?,
 *                    former_peers?,    no longer its peers, but a run in progress may still call them
 *                    retiring?}}}      no longer in the file, but its runs have not ended */
#pragma once

#include "lib/base/base.h"

enum { POOL_FORMAT = 1 };

/* `*pool` is NULL if there is none, or it is damaged. One from a later version is an error. */
MUST_USE Error *pool_read(const char *swarm, json_t **pool);
/* Every pool that can be read. The caller owns the array. */
json_t *pool_list(void);
MUST_USE Error *pool_write(const json_t *pool);
MUST_USE Error *pool_delete(const char *swarm);
/* A pool's `changes` in words; empty if there are none. The caller frees the text. */
MUST_USE char *pool_describe_changes(const json_t *changes);

/* Held by whatever changes a swarm. */
typedef struct PoolLock PoolLock;
/* Waits a while for another holder. */
MUST_USE Error *pool_lock(const char *swarm, PoolLock **lock);
void pool_unlock(PoolLock *lock);
DEFINE_AUTO(PoolLock, pool_unlock)
