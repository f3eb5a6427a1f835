/* Moves the front door's tables from the first agent's journal, where a daemon without a front store keeps
 * them, into the front store. A daemon calls the first two functions at every start; they repeat nothing that
 * is done. */
#pragma once

#include "agentd/store/database.h"

typedef struct {
    const char *state_dir, *front_dir, *agent;
    Database *journal; /* NULL if it is too damaged to open */
    Database *front;   /* not needed by migration_prepare() */
} Migration;

/* Before the front store is opened: makes its absence count as damage if this agent's journal, or the former
 * first agent's, has been used with one. */
MUST_USE Error *migration_prepare(const Migration *migration);
/* An error with the code JOURNAL_DAMAGED says that the accounts cannot be read, so the store must not be
 * used. */
MUST_USE Error *migration_run(const Migration *migration);
/* Whether the journal has accounts, Tasks or shared lists to move. */
bool migration_has_rows(Database *journal);
