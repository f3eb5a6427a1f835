/* Lists that come a page at a time, from one agent or joined from many. */
#pragma once

#include "agentd/api/route.h"

/* A query parameter, or NULL if it is absent or blank. Borrowed. */
const char *paging_text(const Request *request, const char *name);
/* False, or 0, if the parameter is absent. The router has checked its form. */
bool paging_flag(const Request *request, const char *name);
int64_t paging_number(const Request *request, const char *name);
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
