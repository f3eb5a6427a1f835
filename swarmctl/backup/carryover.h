/* What a restore takes from the state that it replaces, so that it undoes no revocation: accounts, the audit
 * trail, spending, and cancelled schedules. It stays in AGENTFILE_HOME/restoring/SWARM until the restore has
 * succeeded, as that state is deleted first. */
#pragma once

#include "swarmctl/backup/manifest.h"
#include "swarmctl/backup/store_copy.h"
#include "swarmctl/swarm/pool.h"

typedef struct {
    const char *swarm;
    const Manifest *manifest; /* with its `entry` */
    /* The users whom only the backup knows. They lose their tokens if a front store that was lost may have
     * revoked them. */
    json_t *unchanged, *revoked;
} Carryover;

/* Reads the front store and the journals of a swarm that is stopped. */
MUST_USE Error *carryover_collect(const Carryover *carryover, const Pool *pool);
/* Changes the backup's journal of `agent`, or its front store if that is NULL, to agree with them, and audits
 * the restore. */
MUST_USE Error *carryover_apply(const Carryover *carryover, const char *agent, const StoreCopy *copy);
MUST_USE Error *carryover_delete(const Carryover *carryover);
