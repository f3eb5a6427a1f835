/* The audit trail: the entries added here, and a "run.start" for each top run. The entry agent's trail is
 * also kept in the front store, so after a change of first agent two agents may list the same entry, with one
 * id. */
#pragma once

#include "agentd/store/store.h"

typedef struct {
    const char *id; /* from id_new(), so it has the time */
    const char *who, *action;
    const char *agent, *target; /* these and `detail` may be NULL */
    const json_t *detail;
    int64_t count;
} AuditEntry;
typedef void AuditEntryVisit(const AuditEntry *entry, void *user);

/* It is on disk no later than anything written after it, in whichever table. Its count starts at 1. */
void store_audit_add(Store *store, const AuditEntry *entry);
void store_audit_set_count(Store *store, const char *id, int64_t count);

/* A NULL matches any entry. */
typedef struct {
    const char *who;    /* a caller, or a user's bare name */
    const char *action; /* whole, or its part before the dot */
    const char *agent;
    const char *before; /* an id */
    int64_t limit;
} AuditQuery;

/* Visits entries, newest first. */
Op *store_audit_list_start(Store *store, const AuditQuery *query, AuditEntryVisit *visit, Then then);
