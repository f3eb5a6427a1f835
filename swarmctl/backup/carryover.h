/* What a restore takes from the journals that it replaces, so that it undoes no revocation: accounts, the
 * audit trail, spending, and cancelled schedules. It stays in AGENTFILE_HOME/restoring/SWARM until the
 * restore has succeeded, as the journals are deleted before that. */
#pragma once

#include "swarmctl/backup/journal_copy.h"

typedef struct {
    const char *swarm;
    const json_t *manifest;
    /* The users whom only the backup knows. They lose their tokens if a journal that was lost may have
     * revoked them. */
    json_t *unchanged, *revoked;
} Carryover;

/* Reads the journals of a swarm that is stopped. */
MUST_USE Error *carryover_collect(const Carryover *carryover, const json_t *pool);
/* Changes the backup's journal of `agent` to agree with them, and audits the restore in it. */
MUST_USE Error *carryover_apply(const Carryover *carryover, const char *agent, const JournalCopy *copy);
MUST_USE Error *carryover_delete(const Carryover *carryover);
