/* How often an agent's tools have tried each host, by verdict. */
#pragma once

#include "agentd/store/database.h"
#include "agentd/store/store.h"
#include "lib/spec/lists.h"

/* Past this many rows, those that were tried longest ago are dropped. */
enum { STORED_HOSTS_LIMIT = 1000 };

typedef struct {
    const char *host, *verdict;
    int64_t port, count;
    int64_t first_ms, last_ms; /* Unix time */
} HostCount;
typedef LIST_OF(HostCount) HostCounts;
typedef void HostCountVisit(const HostCount *count, void *user);

/* Adds each count, which may be negative, to the stored one. */
void store_hosts_add(Store *store, const HostCounts *counts);
/* Visits them in the order of host, port and verdict. */
Op *store_hosts_list_start(Store *store, HostCountVisit *visit, Then then);

/* On the commit thread: deletes the rows that were last tried before that Unix time. */
MUST_USE Error *hosts_prune(Database *db, int64_t before_ms);
