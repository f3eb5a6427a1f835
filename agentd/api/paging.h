/* Lists that come a page at a time, from one agent or joined from many. */
#pragma once

#include "agentd/api/route.h"

/* The `limit` parameter, or its default. */
int64_t paging_limit(const Request *request);
/* The `before` parameter, an id; NULL if it is absent. Borrowed. */
MUST_USE Error *paging_before(const Request *request, const char **out);

/* What a list is made of: pages hold `items`, which are newest first by their `id`. */
typedef struct {
    const char *items, *id;
    int64_t limit;
    /* Gives this agent's items. */
    Op *(*own_start)(Request *request, Then then);
} Paging;

/* Gives {ITEMS, next}. With `joined`, the front door adds the same request's page from each other agent that
 * the caller may use, and `missing`: those that did not answer. */
Op *paging_start(Request *request, const Paging *paging, bool joined, Then then);
